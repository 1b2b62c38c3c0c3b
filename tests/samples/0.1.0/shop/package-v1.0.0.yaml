apiVersion: countersign.dev/v1alpha1
kind: Package
metadata:
  name: v1.0.0
spec:
  capabilities:
  - create-order
  - list-orders
  digest: sha256:62dcba59fbb2ca423b716775bb2a0eb8b6d4124012de429c98eb768459783d48
  version: "1.0.0"
