{{- define "podberth.name" -}}
{{- ternary .Release.Name (printf "%s-podberth" .Release.Name) (contains "podberth" .Release.Name) -}}
{{- end }}

{{/* Cluster-wide objects carry the namespace, so that releases of one name do not collide. */}}
{{- define "podberth.clusterName" -}}
{{- $name := include "podberth.name" . -}}
{{- ternary $name (printf "%s.%s" $name .Release.Namespace) (eq $name .Release.Namespace) -}}
{{- end }}

{{/* podberth knows its own pods by the first of these, and never evicts them. */}}
{{- define "podberth.selector" -}}
app.kubernetes.io/name: podberth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podberth.labels" -}}
{{ include "podberth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The name under which podberth looks for its webhook configuration. Empty if the webhook is off. It is on where
the value is missing, as after `helm upgrade --reuse-values`. */}}
{{- define "podberth.webhook" -}}
{{- if ne (toString (.Values.webhook).enabled) "false" -}}
{{- printf "%s.%s.podberth" .Values.schedulerName .Release.Namespace -}}
{{- end -}}
{{- end }}

{{- define "podberth.webhookService" -}}
{{- printf "%s-webhook" (include "podberth.name" . | trunc 55) -}}
{{- end }}

{{- define "podberth.config" -}}
{{- $type := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" -}}
{{- toYaml (merge $type .Values.config) -}}
{{- end }}

{{/* What the scheduler's pods and those of rebalance have in common. */}}
{{- define "podberth.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if .Values.config }}
volumes:
  - name: config
    configMap: {name: {{ include "podberth.name" . }}}
{{- end }}
{{- end }}

{{- define "podberth.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  {{- with .Values.env }}{{ toYaml . | nindent 2 }}{{ end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- if .Values.config }}
volumeMounts:
  - {name: config, mountPath: /etc/podberth, readOnly: true}
{{- end }}
{{- end }}
