"""podberth: a second Kubernetes scheduler and NoExecute taint manager."""
