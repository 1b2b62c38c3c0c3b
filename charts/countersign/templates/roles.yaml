{{- /* Bind these with a RoleBinding in a product's namespace. No one of them gets a write to a customer. */}}
{{- $writes := dict
  "viewer" list
  "selector" (list "capabilities")
  "approver" (list "approvals" "blocks")
  "publisher" (list "packages" "installations") }}
{{- range $role, $resources := $writes }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: countersign-{{ $role }}
  labels: {{- include "countersign.labels" $ | nindent 4 }}
rules:
  - apiGroups: [countersign.dev]
    resources: [products, sources, capabilities, approvals, packages, installations, blocks, auditrecords]
    verbs: [get, list, watch]
  # Catalogs and packages are kept in ConfigMaps.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  {{- with $resources }}
  - apiGroups: [countersign.dev]
    resources: {{ toJson . }}
    verbs: [create, update, patch, delete, deletecollection]
  {{- end }}
{{- end }}
