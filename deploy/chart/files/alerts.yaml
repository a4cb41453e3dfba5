# Each alert has a runbook in docs/monitoring.md.
groups:
  - name: podberth
    interval: 15s # By default it is a minute, which is too long for a mass eviction.
    rules:
      - alert: PodberthAbsent
        expr: absent(up{job="podberth"} == 1)
        for: 2m
        # An absent series has no labels to pass on. The chart puts the release's namespace here.
        labels: {severity: critical, namespace: podberth}
        annotations:
          summary: No podberth is running. Its pods are not placed, and neither the brake nor a pause holds.
          runbook: docs/monitoring.md#podberthabsent
      - alert: PodberthNoLeader
        expr: sum by (namespace) (podberth_leader{job="podberth"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: podberth runs, but no replica leads, so nothing is placed or evicted.
          runbook: docs/monitoring.md#podberthnoleader
      - alert: PodberthSeveralLeaders
        expr: sum by (namespace) (podberth_leader{job="podberth"}) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: More than one podberth leads. They can overfill nodes.
          runbook: docs/monitoring.md#podberthseveralleaders
      - alert: PodberthWatchStale
        expr: max by (namespace, instance, resource) (podberth_watch_staleness_seconds{job="podberth"}) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: podberth has heard nothing about {{ $labels.resource }} for over a minute.
          runbook: docs/monitoring.md#podberthwatchstale
      - alert: PodberthApiErrors
        expr: sum by (namespace) (rate(podberth_api_errors_total{job="podberth"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: podberth's requests to the API server keep failing.
          runbook: docs/monitoring.md#podberthapierrors
      - alert: PodberthWebhookNotCalled
        expr: >-
          max by (namespace) (podberth_webhook_enabled{job="podberth"})
          > max by (namespace) (podberth_webhook_called{job="podberth"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The API server does not call podberth's webhook, so the built-in taint controller overrules the brake.
          runbook: docs/monitoring.md#podberthwebhooknotcalled
      - alert: PodberthMassEviction
        expr: max by (namespace) (podberth_evicting_nodes{job="podberth"}) >= 3 # nodes
        labels: {severity: critical}
        annotations:
          summary: NoExecute taints are evicting pods from many nodes. `podberth pause` holds the rest.
          runbook: docs/monitoring.md#podberthmasseviction
      - alert: PodberthBrakeEngaged
        expr: max by (namespace) (podberth_brake_engaged{job="podberth"}) > 0
        labels: {severity: critical}
        annotations:
          summary: The brake holds evictions on further nodes until `podberth resume`.
          runbook: docs/monitoring.md#podberthbrakeengaged
      - alert: PodberthPaused
        expr: max by (namespace) (podberth_paused{job="podberth"}) > 0
        labels: {severity: warning}
        annotations:
          summary: podberth evicts and preempts nothing until `podberth resume`.
          runbook: docs/monitoring.md#podberthpaused
      - alert: PodberthEvictionsOverdue
        expr: max by (namespace) (podberth_evictions_overdue{job="podberth"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Pods are past their eviction deadline, and podberth has failed to delete them.
          runbook: docs/monitoring.md#podberthevictionsoverdue
      - alert: PodberthEvictionsHeld
        expr: max by (namespace) (podberth_evictions_held{job="podberth"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Evictions have been held back for half an hour, by a budget, pacing, a pause or the brake.
          runbook: docs/monitoring.md#podberthevictionsheld
      - alert: PodberthHeldPodsLost
        expr: sum by (namespace) (increase(podberth_held_pods_lost_total{job="podberth"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods that podberth was holding back were deleted by a controller or failed by their kubelet.
          runbook: docs/monitoring.md#podberthheldpodslost
      - alert: PodberthPodsPendingLong
        expr: max by (namespace) (podberth_oldest_pending_pod_age_seconds{job="podberth"}) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A pod has waited over 15 minutes for a node.
          runbook: docs/monitoring.md#podberthpodspendinglong
      - alert: PodberthNodesOverfull
        expr: sum by (namespace) (increase(podberth_overfull_nodes_total{job="podberth"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Another scheduler took room that podberth had booked.
          runbook: docs/monitoring.md#podberthnodesoverfull
