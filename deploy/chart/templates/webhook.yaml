{{- if include "podberth.webhook" . }}
# podberth fills this in, with its certificates and a secret path. It is here so that an uninstall removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "podberth.webhook" . | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
---
# The API server needs a cluster IP, and the Service for metrics has none.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "podberth.webhookService" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
spec:
  selector: {{- include "podberth.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
{{- end }}
