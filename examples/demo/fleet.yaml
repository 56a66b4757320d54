# One ConfigMap in every cluster whose Secret has the label `fleet`. A change reaches the canaries first.
apiVersion: v1
kind: ServiceAccount
metadata: {name: fleet, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fleet, namespace: shop}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fleet, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleet}
subjects: [{kind: ServiceAccount, name: fleet, namespace: shop}]
---
apiVersion: trel.dev/v1alpha1
kind: TemplateReleaseSet
metadata: {name: banner, namespace: shop}
spec:
  clusterSelector: {matchExpressions: [{key: fleet, operator: Exists}]}
  rollout:
    waves:
    - {name: canary, clusterSelector: {matchLabels: {fleet: canary}}, soak: 2s}
  template:
    spec:
      serviceAccountName: fleet
      targetNamespace: default
      sources:
      - name: app
        inline:
          banner.yaml: |
            #@ load("@trel:release", "release")
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: banner}
            data:
              text: #@ "Hello from " + release.cluster.name
