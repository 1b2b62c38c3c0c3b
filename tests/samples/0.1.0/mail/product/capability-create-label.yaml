apiVersion: countersign.dev/v1alpha1
kind: Capability
metadata:
  name: create-label
spec:
  fingerprint: sha256:ecb9bcaa836989901153ed42c69cefdf645fe8ab5642a99e9642ef03a94b1981
  operation: create_label
  source: shop
