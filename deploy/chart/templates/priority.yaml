{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "podberth.clusterName" . }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
value: 1000000000
description: For podberth's own pods, which other pods depend on to be placed.
{{- end }}
