# A taint that hardens. Apply this, then watch `podberth evictions` as you run:
#
#   kubectl taint node podberth-worker maintenance=planned:PreferNoSchedule
#   kubectl taint node podberth-worker maintenance=planned:NoSchedule
#   kubectl taint node podberth-worker maintenance=planned:NoExecute
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: leaves-at-once}
spec:
  replicas: 3
  selector:
    matchLabels: {app: leaves-at-once}
  template:
    metadata:
      labels: {app: leaves-at-once}
    spec:
      schedulerName: podberth
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: leaves-after-5s}
spec:
  replicas: 3
  selector:
    matchLabels: {app: leaves-after-5s}
  template:
    metadata:
      labels: {app: leaves-after-5s}
    spec:
      schedulerName: podberth
      tolerations:
        - {key: maintenance, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
