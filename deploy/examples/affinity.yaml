# Selectors and affinity. First:
#
#   kubectl label node podberth-worker disktype=ssd
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: needs-ssd}
spec:
  replicas: 1
  selector:
    matchLabels: {app: needs-ssd}
  template:
    metadata:
      labels: {app: needs-ssd}
    spec:
      schedulerName: podberth
      nodeSelector: {disktype: ssd}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefers-ssd}
spec:
  replicas: 2
  selector:
    matchLabels: {app: prefers-ssd}
  template:
    metadata:
      labels: {app: prefers-ssd}
    spec:
      schedulerName: podberth
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 80
              preference:
                matchExpressions:
                  - {key: disktype, operator: In, values: [ssd]}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: beside}
spec:
  replicas: 2
  selector:
    matchLabels: {app: beside}
  template:
    metadata:
      labels: {app: beside}
    spec:
      schedulerName: podberth
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: needs-ssd}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: apart}
spec:
  replicas: 2
  selector:
    matchLabels: {app: apart}
  template:
    metadata:
      labels: {app: apart}
    spec:
      schedulerName: podberth
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: needs-ssd}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
