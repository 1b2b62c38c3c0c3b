apiVersion: countersign.dev/v1alpha1
kind: Capability
metadata:
  name: list-messages
spec:
  fingerprint: sha256:a34fe67cc0ec52430f81fb2fdb5731a819121ba59835c441eabbe78f057369e9
  operation: list_messages
  source: shop
