apiVersion: countersign.dev/v1alpha1
kind: Approval
metadata:
  name: create-label-d513340c
spec:
  capability: create-label
  fingerprint: sha256:ecb9bcaa836989901153ed42c69cefdf645fe8ab5642a99e9642ef03a94b1981
