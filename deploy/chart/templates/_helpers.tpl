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

{{- define "podberth.config" -}}
{{- $type := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" -}}
{{- toYaml (merge $type .Values.config) -}}
{{- end }}
