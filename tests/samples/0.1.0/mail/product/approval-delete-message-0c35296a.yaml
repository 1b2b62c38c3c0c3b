apiVersion: countersign.dev/v1alpha1
kind: Approval
metadata:
  name: delete-message-0c35296a
spec:
  capability: delete-message
  fingerprint: sha256:7cee1cf6ae58ae4adb5a8c7dd8c91f625748045a6db0a4bd019cf1374a385372
