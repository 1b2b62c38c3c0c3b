apiVersion: countersign.dev/v1alpha1
kind: Capability
metadata:
  name: list-orders
spec:
  fingerprint: sha256:8a718b42b870ca61b7ac1c0e65817a604fe85835317245a5ec2ff725b78146a6
  operation: list_orders
  source: shop
