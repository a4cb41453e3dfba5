apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - podberth.yaml
images:
  - name: podberth
    newName: podberth # Where your nodes can pull the image from.
