"""`--config`: kube-scheduler's KubeSchedulerConfiguration."""

from scheduler.manifests.config.reader import DEFAULT_NAME, Config, parse_config, read_config

__all__ = ["DEFAULT_NAME", "Config", "parse_config", "read_config"]
