apiVersion: countersign.dev/v1alpha1
kind: Package
metadata:
  name: v1.0.0
spec:
  capabilities:
  - create-order
  - list-orders
  digest: sha256:37d9f8f9efda37179fdd7011fc60b99d6e69c36aae0f4f083d6f12a41dcefa75
  version: "1.0.0"
