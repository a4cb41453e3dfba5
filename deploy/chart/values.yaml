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

# An admission webhook that keeps other schedulers off the room that podberth has booked, and the built-in taint
# controller off the pods that podberth evicts. It fails open: see docs/webhook.md.
webhook:
  enabled: true
  port: 10250 # The firewall of a private GKE cluster lets the API server reach this one.
  certificateSeconds: null # By default a day.

# Whose pods podberth evicts for NoExecute taints: own, all, dry-run or "off".
# The built-in taint controller evicts the others.
evict: own
# Wait for PodDisruptionBudgets, for at most pdbMaxWait seconds if that is set.
respectPdb: false
pdbMaxWait: null
# Evictions a second, if set.
evictRate: null
# Once evictions have begun on this many nodes (3, or "10%") in ten minutes, hold the rest until `podberth resume`.
evictBrake: null

# Refuse a person's new NoExecute taint, unless the node already has the same as NoSchedule. Needs Kubernetes 1.30.
taintGuard:
  enabled: false
  exemptUsers: []
  exemptGroups: []

# Whose pods may be preempted: own, expendable (our own, and any of negative priority), all or "off".
preempt: own
# Seconds, as --preempt-patience, if set.
preemptPatience: null
# Seconds or "off", as --reserve-after, if set.
reserveAfter: null

# Give podberth the new pods of every namespace labelled podberth/adopt=<schedulerName>: see docs/adopting.md.
adoptNamespaces:
  enabled: false

# A CronJob that runs `podberth rebalance` under a service account of its own.
rebalance:
  enabled: false
  schedule: "17 * * * *"
  even: false
  # First run `rebalance --make-room`, with as many moves again. That needs, and gets, the right to patch nodes.
  makeRoom: false
  maxMoves: 10
  dryRun: false

# A ClusterRole that may read all that `plan`, `explain` and `snapshot` read, and write nothing.
reader:
  enabled: false
  # Those that it is bound to, such as {kind: ServiceAccount, name: ci, namespace: ci}.
  subjects: []

# Queue podberth's requests as kube-scheduler's are, and not with every other service account's.
flowSchemas: true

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
# With evict=all, these add to the chart's own.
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
  # PodberthMassEviction fires when pods on this many nodes fall due within ten minutes.
  massEvictionNodes: 3
  labels: {}

# A ConfigMap with the dashboard, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
