# Fill nodes one after another, so that an autoscaler can remove the empty ones.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: podberth
    plugins:
      score:
        enabled:
          - {name: NodeResourcesFit, weight: 3}
        disabled:
          - name: NodeResourcesBalancedAllocation  # It favours empty nodes.
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
              - {name: nvidia.com/gpu, weight: 3}  # Counts only for a pod that asks for one.
      - name: PodTopologySpread
        args:
          # No spreading by default, which would undo the packing. A pod's own constraints still hold.
          defaultingType: List
