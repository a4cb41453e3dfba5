apiVersion: v2
name: podberth
description: A second Kubernetes scheduler and NoExecute taint manager that explains itself
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
