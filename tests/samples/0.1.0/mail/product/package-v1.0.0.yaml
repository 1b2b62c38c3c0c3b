apiVersion: countersign.dev/v1alpha1
kind: Package
metadata:
  name: v1.0.0
spec:
  capabilities:
  - create-label
  - create-message
  - delete-message
  - list-messages
  digest: sha256:6a76008e19a469443e9a70a3e5f49749590d7f982a2f8e1b27d26f04ef1d48f5
  version: "1.0.0"
