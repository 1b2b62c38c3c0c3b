apiVersion: countersign.dev/v1alpha1
kind: Capability
metadata:
  name: create-order
spec:
  fingerprint: sha256:ee5fd45524aa7c5ecf9b0bf0a60d5fcbbe1044a7e09f70a8731ee9b0d7b6ad7d
  operation: create_order
  source: shop
