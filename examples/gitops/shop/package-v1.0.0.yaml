apiVersion: countersign.dev/v1alpha1
kind: Package
metadata:
  name: v1.0.0
spec:
  capabilities:
  - create-order
  - list-orders
  digest: sha256:edc3bd83dec985bdba9fe20ea45c9c04c2e8093c8140801cd51ef4085b4b3598
  version: "1.0.0"
