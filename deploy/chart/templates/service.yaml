apiVersion: v1
kind: Service
metadata:
  name: {{ include "podberth.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "podberth.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.listen.port }}, targetPort: http}
