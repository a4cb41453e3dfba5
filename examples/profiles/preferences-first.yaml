# What a manifest says that it prefers outranks every built-in score.
#
# Free room, balance, cached images and spreading together give at most 500 points. At a weight of 1000, one point of
# difference in a stated preference, or in PreferNoSchedule taints, is worth more than all of them.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: podberth
    plugins:
      score:
        enabled:
          - {name: TaintToleration, weight: 1500}
          - {name: NodeAffinity, weight: 1000}
          - {name: InterPodAffinity, weight: 1000}
