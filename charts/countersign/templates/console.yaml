{{- if .Values.console.enabled }}
# It acts with each caller's own token, so its account has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: countersign-console
  namespace: {{ .Release.Namespace }}
  labels: {{- include "countersign.labels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: countersign-console
  namespace: {{ .Release.Namespace }}
  labels: {{- include "countersign.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "countersign.selector" "console" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "countersign.selector" "console" | nindent 8 }}
    spec:
      serviceAccountName: countersign-console
      {{- include "countersign.pod" . | nindent 6 }}
      containers:
        - name: console
          {{- include "countersign.container" . | nindent 10 }}
          args: [console, --in-cluster, "--listen=0.0.0.0:8080"]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson .Values.console.resources }}
---
{{ include "countersign.service" (list . "countersign-console" "console" 80 "http") }}
{{- end }}
