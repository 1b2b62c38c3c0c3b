apiVersion: countersign.dev/v1alpha1
kind: Capability
metadata:
  name: list-orders
spec:
  fingerprint: sha256:76ec2cce50ffb6f77476bd85ea087078e6a467bffed4ba538e12caf3fcb504ff
  operation: list_orders
  source: shop
