{{- if (.Values.reader).enabled }}
{{- $name := printf "%s-reader" (include "podberth.clusterName" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
rules:
  {{- range $group, $resources := dict
    "" "limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods replicationcontrollers resourcequotas serviceaccounts services"
    "admissionregistration.k8s.io" "mutatingwebhookconfigurations validatingadmissionpolicies validatingwebhookconfigurations"
    "apps" "daemonsets deployments replicasets statefulsets"
    "autoscaling" "horizontalpodautoscalers"
    "batch" "cronjobs jobs"
    "coordination.k8s.io" "leases"
    "node.k8s.io" "runtimeclasses"
    "policy" "poddisruptionbudgets"
    "resource.k8s.io" "deviceclasses devicetaintrules resourceclaims resourceclaimtemplates resourceslices"
    "scheduling.k8s.io" "podgroups priorityclasses"
    "scheduling.volcano.sh" "podgroups"
    "scheduling.x-k8s.io" "podgroups"
    "storage.k8s.io" "csidrivers csinodes csistoragecapacities storageclasses volumeattachments"
  }}
  - apiGroups: [{{ quote $group }}]
    resources: {{ splitList " " $resources | toJson }}
    verbs: [get, list]
  {{- end }}
  # For podberth's profiles.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "podberth.name" . }}], verbs: [get]}
{{- with .Values.reader.subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "podberth.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
