apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: podberth
    plugins:
      multiPoint:
        enabled:
          - {name: TeamShare, weight: 2}
    pluginConfig:
      - name: TeamShare
        args: {percent: 60}
