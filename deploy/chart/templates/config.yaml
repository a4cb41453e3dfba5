{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "podberth.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
data:
  config.yaml: | {{- include "podberth.config" . | nindent 4 }}
{{- end }}
