{{- if has .Values.schedulerName (list "default-scheduler" "kube-scheduler") }}
{{- fail "schedulerName: podberth runs beside the default scheduler, and needs a name of its own" }}
{{- end }}
{{- if and .Values.pdbMaxWait (not .Values.respectPdb) }}
{{- fail "pdbMaxWait needs respectPdb: true" }}
{{- end }}
{{- $election := .Values.config.leaderElection | default dict }}
{{- if or $election.resourceName $election.resourceNamespace (eq (toString $election.leaderElect) "false") }}
{{- fail "config.leaderElection: only the timings can be set. The Lease is named after schedulerName, in the release's namespace" }}
{{- end }}
{{- $severalProfiles := gt (len (.Values.config.profiles | default list)) 1 }}
{{- if and $severalProfiles (ne (toString (first .Values.config.profiles).schedulerName) .Values.schedulerName) }}
{{- fail "config.profiles: the first of several names the Lease, so its schedulerName must be the chart's" }}
{{- end }}
{{- $name := include "podberth.name" . }}
{{- $onlyEvictor := eq .Values.evict "all" }}
{{- $webhookPort := (.Values.webhook).port | default 10250 | int }}
{{- if and (include "podberth.webhook" .) (eq $webhookPort (int .Values.listen.port)) }}
{{- fail "webhook.port and listen.port must differ" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podberth.labels" . | nindent 4 }}
  annotations:
    podberth/scheduler-name: {{ .Values.schedulerName | quote }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # A standby with a warm cache is there before the leader goes.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "podberth.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podberth.labels" . | nindent 8 }}
      annotations:
        {{- if .Values.config }}
        checksum/config: {{ include "podberth.config" . | sha256sum | quote }}
        {{- end }}
        kubectl.kubernetes.io/default-container: podberth
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      schedulerName: default-scheduler
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default (include "podberth.clusterName" .) | quote }}
      terminationGracePeriodSeconds: 30
      {{- include "podberth.podSpec" . | nindent 6 }}
      {{- if $onlyEvictor }}
      # No taint may evict the cluster's only evictor. Dead and cordoned nodes keep new replicas off by NoSchedule.
      tolerations:
        - {operator: Exists, effect: NoExecute}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        {{- with .Values.tolerations }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- else if .Values.tolerations }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      {{- end }}
      affinity:
        {{- if .Values.affinity }}{{ toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels: {{- include "podberth.selector" . | nindent 20 }}
        {{- if $onlyEvictor }}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        {{- end }}
        {{- end }}
      # Anti-affinity alone would only tie with a preference for one node.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "podberth.selector" . | nindent 14 }}
      containers:
        - name: podberth
          args:
            - run
            {{- if not $severalProfiles }}{{/* The flag would pick one of them. */}}
            - --scheduler-name={{ .Values.schedulerName }}
            {{- end }}
            - --evict={{ .Values.evict }}
            - --preempt={{ .Values.preempt }}
            - --listen={{ .Values.listen.host }}:{{ .Values.listen.port }}
            - --log-level={{ .Values.logLevel }}
            {{- if include "podberth.webhook" . }}
            - --webhook-url=https://$(POD_IP):{{ $webhookPort }}
            - --webhook-service={{ include "podberth.webhookService" . }}
            {{- with (.Values.webhook).certificateSeconds }}
            - --webhook-certificate-seconds={{ int . }}
            {{- end }}
            {{- end }}
            {{- if .Values.respectPdb }}
            - --respect-pdb
            {{- end }}
            {{- with .Values.pdbMaxWait }}
            - --pdb-max-wait={{ . }}
            {{- end }}
            {{- with .Values.evictRate }}
            - --evict-rate={{ . }}
            {{- end }}
            {{- with .Values.evictBrake }}
            - --evict-brake={{ . }}
            {{- end }}
            {{- with .Values.preemptPatience }}
            - --preempt-patience={{ . }}
            {{- end }}
            {{- if not (kindIs "invalid" .Values.reserveAfter) }}
            - --reserve-after={{ .Values.reserveAfter }}
            {{- end }}
            {{- if .Values.hideNames }}
            - --hide-names
            {{- end }}
            {{- if .Values.config }}
            - --config=/etc/podberth/config.yaml
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.listen.port }}}
            {{- if include "podberth.webhook" . }}
            - {name: webhook, containerPort: {{ $webhookPort }}}
          lifecycle:
            # It answers reviews until the Service has stopped sending them.
            preStop: {exec: {command: [sleep, "3"]}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "podberth.container" . | nindent 10 }}
