# Generated from deploy/chart by `make manifests`. Do not edit.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podberth
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
value: 1000000000
description: For podberth's own pods, which other pods depend on to be placed.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podberth
      app.kubernetes.io/instance: "podberth"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [batch, batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: ["podberth.podberth.podberth"]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podberth
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podberth
subjects:
  - kind: ServiceAccount
    name: podberth
    namespace: "podberth"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["podberth"]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podberth
subjects:
  - kind: ServiceAccount
    name: podberth
    namespace: "podberth"
---
apiVersion: v1
kind: Service
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
  ports:
    - {name: http, port: 10290, targetPort: http}
---
# The API server needs a cluster IP, and the Service for metrics has none.
apiVersion: v1
kind: Service
metadata:
  name: podberth-webhook
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podberth
  namespace: "podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    podberth/scheduler-name: "podberth"
spec:
  replicas: 2
  strategy:
    # A standby with a warm cache is there before the leader goes.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: podberth
      app.kubernetes.io/instance: "podberth"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podberth
        app.kubernetes.io/instance: "podberth"
        app.kubernetes.io/version: "0.1.0"
      annotations:
        kubectl.kubernetes.io/default-container: podberth
    spec:
      schedulerName: default-scheduler
      serviceAccountName: podberth
      priorityClassName: "podberth"
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: podberth
                    app.kubernetes.io/instance: "podberth"
      # Anti-affinity alone would only tie with a preference for one node.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podberth
              app.kubernetes.io/instance: "podberth"
      containers:
        - name: podberth
          args:
            - run
            - --scheduler-name=podberth
            - --evict=own
            - --preempt=own
            - --listen=0.0.0.0:10290
            - --log-level=info
            - --webhook-url=https://$(POD_IP):10250
            - --webhook-service=podberth-webhook
          ports:
            - {name: http, containerPort: 10290}
            - {name: webhook, containerPort: 10250}
          lifecycle:
            # It answers reviews until the Service has stopped sending them.
            preStop: {exec: {command: [sleep, "3"]}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          image: "podberth:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
# podberth fills this in, with its certificates and a secret path. It is here so that an uninstall removes it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "podberth.podberth.podberth"
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
---
# A service account's requests otherwise share workload-low, where another's flood could cost podberth its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: podberth-leader-election
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {"name":"podberth","namespace":"podberth"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: ["podberth"]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: podberth
  labels:
    app.kubernetes.io/name: podberth
    app.kubernetes.io/instance: "podberth"
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {"name":"podberth","namespace":"podberth"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
