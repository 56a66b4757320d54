---
# Source: trel/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trel
  namespace: trel-system
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: trel
      app.kubernetes.io/component: shard-default

---
# Source: trel/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trel
  namespace: trel-system
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
---
# Source: trel/templates/rbac.yaml
# trel reads a release's inputs and writes its objects as the release's ServiceAccount, never as itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trel
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
rules:
# To see changes to any kind that a release has. It asks for metadata only, which RBAC cannot express.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
# For dependsOn, for finalizers, and for the releases of sets.
- apiGroups: [trel.dev]
  resources: [templatereleases]
  verbs: [get, create, patch, delete]
- apiGroups: [trel.dev]
  resources: [templatereleases/status, templatereleasesets, templatereleasesets/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
---
# Source: trel/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trel-view
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [trel.dev]
  resources: [templatereleases, templatereleasesets]
  verbs: [get, list, watch]
---
# Source: trel/templates/user-roles.yaml
# Whoever may edit a release can act as any ServiceAccount of its namespace, as the built-in edit role can already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trel-edit
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [trel.dev]
  resources: [templatereleases, templatereleasesets]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
# Source: trel/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trel
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trel}
subjects:
- kind: ServiceAccount
  name: trel
  namespace: trel-system
---
# Source: trel/templates/rbac.yaml
# For the stored state, the key, and leader election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trel
  namespace: trel-system
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, update, delete, deletecollection]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
# Source: trel/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trel
  namespace: trel-system
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trel}
subjects:
- kind: ServiceAccount
  name: trel
  namespace: trel-system

---
# Source: trel/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: trel
  namespace: trel-system
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: trel
    app.kubernetes.io/component: shard-default
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
  - {name: webhook, port: 9292, targetPort: webhook}

---
# Source: trel/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trel
  namespace: trel-system
  labels:
    app.kubernetes.io/name: trel
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: trel
      app.kubernetes.io/component: shard-default
  template:
    metadata:
      labels:
        app.kubernetes.io/component: shard-default
        app.kubernetes.io/name: trel
    spec:
      serviceAccountName: trel
      enableServiceLinks: false
      # Longer than --drain-timeout and the handover.
      terminationGracePeriodSeconds: 35
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: trel
                  app.kubernetes.io/component: shard-default
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: trel
        image: "trel:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - operator
        - --log-level=info
        - --log-format=json
        - --metrics-address=0.0.0.0:8080
        - --webhook-address=0.0.0.0:9292
        env:
        - name: TREL_IDENTITY
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: TREL_ADVERTISE_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: webhook, containerPort: 9292}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          limits:
            memory: 3Gi
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: tmp
        emptyDir:
          sizeLimit: 4Gi
