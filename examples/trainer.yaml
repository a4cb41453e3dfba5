# It selects the GPU pool of cluster.yaml, and forgets the toleration.
apiVersion: v1
kind: Pod
metadata: {name: trainer}
spec:
  schedulerName: podberth
  nodeSelector: {pool: gpu}
  containers: [{name: main, image: "trainer:2", resources: {requests: {cpu: "2"}}}]
