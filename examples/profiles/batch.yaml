# For a pool of GPU jobs: fill the nodes that are in use, so that whole nodes stay free for the large jobs.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: podberth
    plugins:
      score:
        enabled:
          - {name: NodeResourcesFit, weight: 10}  # One GPU in eight then outweighs a cached image.
        disabled:
          - name: NodeResourcesBalancedAllocation  # It favours empty nodes.
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: nvidia.com/gpu, weight: 20}  # Counts only for a pod that asks for one.
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
      - name: PodTopologySpread
        args:
          # No spreading by default, which would undo the packing. A pod's own constraints still hold.
          defaultingType: List
