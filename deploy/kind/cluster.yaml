kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
# With no apiVersion, the patch applies whichever kubeadm API kind picks. From Kubernetes 1.36 on, extraArgs is a list.
# kubeadm's own bootstrapsigner and tokencleaner must be repeated, or the workers cannot join.
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs:
        controllers: "*,bootstrapsigner,tokencleaner,-taint-eviction-controller"
nodes:
  - role: control-plane
    image: &image kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48
  - role: worker
    image: *image
  - role: worker
    image: *image
  - role: worker
    image: *image
