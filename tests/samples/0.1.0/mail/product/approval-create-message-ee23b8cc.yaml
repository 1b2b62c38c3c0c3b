apiVersion: countersign.dev/v1alpha1
kind: Approval
metadata:
  name: create-message-ee23b8cc
spec:
  capability: create-message
  fingerprint: sha256:beff7eba20aa6aa5b1f24d61037174d7e9ae8f4a7f964ce9a6844dd81c7d8966
