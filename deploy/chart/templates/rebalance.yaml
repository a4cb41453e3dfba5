{{- if (.Values.rebalance).enabled }}
{{- $name := printf "%s-rebalance" (include "podberth.name" . | trunc 42) }}{{/* A CronJob's name has at most 52. */}}
{{- $clusterName := printf "%s-rebalance" (include "podberth.clusterName" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources:
      [nodes, pods, namespaces, services, serviceaccounts, limitranges, resourcequotas, persistentvolumes,
       persistentvolumeclaims]
    verbs: [list]
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups], verbs: [list]}
  - {apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, validatingadmissionpolicies]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list]
  {{- if not .Values.rebalance.dryRun }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- if .Values.rebalance.makeRoom }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $clusterName }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
spec:
  schedule: {{ required "rebalance.schedule is missing: upgrade with --reset-then-reuse-values" .Values.rebalance.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 3000
      template:
        metadata:
          # Not the scheduler's labels, which its Service and its budget select.
          labels:
            app.kubernetes.io/name: podberth-rebalance
            app.kubernetes.io/instance: {{ .Release.Name | quote }}
          annotations:
            descheduler.alpha.kubernetes.io/prefer-no-eviction: "true"
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $name }}
          {{- include "podberth.podSpec" . | nindent 10 }}
          {{- with .Values.tolerations }}
          tolerations: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if .Values.rebalance.makeRoom }}
          initContainers:
            - name: make-room
              args:
                {{- include "podberth.rebalanceArgs" . | nindent 16 }}
                - --make-room
              {{- include "podberth.container" . | nindent 14 }}
          {{- end }}
          containers:
            - name: rebalance
              args:
                {{- include "podberth.rebalanceArgs" . | nindent 16 }}
                {{- if .Values.rebalance.even }}
                - --even
                {{- end }}
              {{- include "podberth.container" . | nindent 14 }}
{{- end }}

{{- define "podberth.rebalanceArgs" -}}
- rebalance
- {{ if .Values.rebalance.dryRun }}--dry-run{{ else }}--yes{{ end }}
{{- with .Values.rebalance.maxMoves }}
- --max-moves={{ . }}
{{- end }}
{{- if .Values.config }}
- --config=/etc/podberth/config.yaml
{{- end }}
{{- end }}
