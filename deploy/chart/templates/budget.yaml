{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "podberth.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "podberth.selector" . | nindent 6 }}
{{- end }}
