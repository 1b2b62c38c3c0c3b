{{- $hooks := dict "uninstall" "pre-delete" }}
{{- if .Values.replicas }}
{{- $_ := set $hooks "await-webhook" "post-install" }}
{{- end }}
{{- range $step, $when := $hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: countersign-{{ $step }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "countersign.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $when }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: 240
  template:
    spec:
      restartPolicy: OnFailure
      serviceAccountName: countersign
      {{- include "countersign.pod" $ | nindent 6 }}
      containers:
        - name: {{ $step }}
          {{- include "countersign.container" $ | nindent 10 }}
          args: [operator, --hook={{ $step }}, "--runtime-image={{ include "countersign.image" $ }}"]
          resources: {{ toJson $.Values.resources }}
{{- end }}
