apiVersion: countersign.dev/v1alpha1
kind: Capability
metadata:
  name: create-message
spec:
  fingerprint: sha256:beff7eba20aa6aa5b1f24d61037174d7e9ae8f4a7f964ce9a6844dd81c7d8966
  operation: create_message
  source: shop
