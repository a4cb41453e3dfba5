# A node kept for one workload. First:
#
#   kubectl taint node podberth-worker role=master:NoSchedule
#   kubectl label node podberth-worker dedicated=prod
---
# Toleration and selector: all five land there.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dedicated}
spec:
  replicas: 5
  selector:
    matchLabels: {app: dedicated}
  template:
    metadata:
      labels: {app: dedicated}
    spec:
      schedulerName: podberth
      tolerations:
        - {key: role, operator: Equal, value: master, effect: NoSchedule}
      nodeSelector: {dedicated: prod}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
# Stays Pending. `podberth explain` says why.
apiVersion: apps/v1
kind: Deployment
metadata: {name: selector-only}
spec:
  replicas: 1
  selector:
    matchLabels: {app: selector-only}
  template:
    metadata:
      labels: {app: selector-only}
    spec:
      schedulerName: podberth
      nodeSelector: {dedicated: prod}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
# A toleration permits, and does not attract: these go to other workers too.
apiVersion: apps/v1
kind: Deployment
metadata: {name: toleration-only}
spec:
  replicas: 5
  selector:
    matchLabels: {app: toleration-only}
  template:
    metadata:
      labels: {app: toleration-only}
    spec:
      schedulerName: podberth
      tolerations:
        - {key: role, operator: Equal, value: master, effect: NoSchedule}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
