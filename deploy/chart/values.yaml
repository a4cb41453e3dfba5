image:
  # No image is published: build one with `make image` and push it where your nodes can pull it.
  repository: podberth
  tag: "" # By default, the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads; the others stand by with a warm cache.
replicas: 2

# The `schedulerName` of the pods that podberth places, and the name of its Lease.
schedulerName: podberth

# Whose pods podberth evicts for NoExecute taints: own, all, dry-run or "off".
# `own` suits a cluster whose built-in taint controller is on. Use `all` where it is off.
evict: own
# Wait for PodDisruptionBudgets, for at most pdbMaxWait seconds if that is set.
respectPdb: false
pdbMaxWait: null
# Evictions a second, if set. Budgets and pacing hold only where the built-in controller is off.
evictRate: null

# Whose pods may be preempted: own, all or "off".
preempt: own
# Seconds, as --preempt-patience, if set.
preemptPatience: null

# Keep node, taint and pod names out of the messages that pods' owners can read.
hideNames: false
logLevel: info

# The fields of a KubeSchedulerConfiguration, such as `profiles`. The first profile takes schedulerName above.
config: {}

# Where /healthz, /readyz and /metrics are served. In an IPv6 cluster, set the host to "[::]".
listen:
  host: 0.0.0.0
  port: 10290

# For a small cluster: see docs/install.md. There is no limit, since a scheduler that is killed places nothing.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

# By default the chart creates a class of the highest priority that users may set.
priorityClassName: ""

nodeSelector: {}
tolerations: []
# Replaces the chart's own affinity.
affinity: {}
podAnnotations: {}
env: []

# Both need the Prometheus Operator. `labels` is for the selectors of its Prometheus.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the dashboard, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
