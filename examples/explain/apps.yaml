apiVersion: v1
kind: Pod
metadata:
  name: trainer
spec:
  nodeSelector:
    pool: gpu
  tolerations:
    - key: pool
  containers:
    - name: main
      image: trainer:2
      resources:
        limits:
          nvidia.com/gpu: 4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 10
              preference:
                matchExpressions:
                  - {key: disktype, operator: In, values: [ssd]}
      containers:
        - name: nginx
          image: nginx:1.27
          resources:
            requests: {cpu: 500m, memory: 256Mi}
