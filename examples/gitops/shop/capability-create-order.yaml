apiVersion: countersign.dev/v1alpha1
kind: Capability
metadata:
  name: create-order
spec:
  fingerprint: sha256:f144606eec2216d485c2b173ae4e4a263c09fe30b449fa564b1028842073df2a
  operation: create_order
  source: shop
