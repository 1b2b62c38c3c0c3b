apiVersion: countersign.dev/v1alpha1
kind: Approval
metadata:
  name: create-order-6942a8c6
spec:
  capability: create-order
  fingerprint: sha256:f144606eec2216d485c2b173ae4e4a263c09fe30b449fa564b1028842073df2a
