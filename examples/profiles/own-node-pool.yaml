# Nodes of podberth's own, so that it cannot race another scheduler even without its webhook.
#
#   kubectl label node NODE pool=podberth
#   kubectl taint node NODE pool=podberth:NoSchedule
#
# This profile keeps podberth's pods in the pool, and the taint keeps other pods out. A profile cannot add a
# toleration, so podberth's pods need `tolerations: [{key: pool, value: podberth, effect: NoSchedule}]`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: podberth
    pluginConfig:
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: pool, operator: In, values: [podberth]}
