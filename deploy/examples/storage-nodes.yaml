# Clearing nodes for storage. Apply this, then for each storage node (let it clear before the last step):
#
#   kubectl label node NODE ceph-mon=enabled
#   kubectl taint node NODE storage-node/ceph=with_ssd:NoExecute
#   kubectl taint node NODE storage-node/ceph=with_ssd:NoSchedule
#   kubectl taint node NODE storage-node/ceph=with_ssd:NoExecute-
---
# With no `effect`, the toleration covers both taints: these stay.
apiVersion: apps/v1
kind: Deployment
metadata: {name: storage}
spec:
  replicas: 3
  selector:
    matchLabels: {app: storage}
  template:
    metadata:
      labels: {app: storage}
    spec:
      schedulerName: podberth
      tolerations:
        - {key: storage-node/ceph, operator: Equal, value: with_ssd}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: ceph-mon, operator: In, values: [enabled]}
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
# These leave, and do not come back.
apiVersion: apps/v1
kind: Deployment
metadata: {name: unrelated}
spec:
  replicas: 6
  selector:
    matchLabels: {app: unrelated}
  template:
    metadata:
      labels: {app: unrelated}
    spec:
      schedulerName: podberth
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: {cpu: 100m, memory: 64Mi}
