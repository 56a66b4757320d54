# A quota, a network policy and a CA bundle for every namespace labelled tier=app, changed canaries first.
apiVersion: v1
kind: Namespace
metadata: {name: platform}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: baseline, namespace: platform}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: platform-baseline}
rules:
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
- {apiGroups: [""], resources: [configmaps, resourcequotas], verbs: [get, create, patch, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: platform-baseline}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: platform-baseline}
subjects: [{kind: ServiceAccount, name: baseline, namespace: platform}]
---
# An edit here is a new revision.
apiVersion: v1
kind: ConfigMap
metadata: {name: baseline, namespace: platform}
data:
  values.yaml: |
    quota: {pods: 20, memory: 16Gi}
    allowFrom: [ingress]
  ca.crt: |
    -----BEGIN CERTIFICATE-----
    Put your certificates here.
    -----END CERTIFICATE-----
---
apiVersion: trel.dev/v1alpha1
kind: TemplateReleaseSet
metadata:
  name: baseline
  namespace: platform
  labels: {app.kubernetes.io/part-of: baseline}
spec:
  namespaceSelector: {matchLabels: {tier: app}}
  rollout:
    waves:
    - {name: canary, selector: {matchLabels: {stage: canary}}, soak: 5m}
    - {name: rest, maxConcurrent: 10%}
    onFailure: Rollback
  namespaceValues:
  - selector: {matchLabels: {size: large}}
    values: {quota: {pods: 100, memory: 128Gi}}
  overrides:
    configMap: {name: baseline-overrides}
    paths: [allowFrom]
  template:
    spec:
      serviceAccountName: baseline
      valuesFrom:
      - configMap: {name: baseline}
      - configMap: {name: baseline, key: ca.crt}
        toPath: caBundle
      sources:
      - name: baseline
        inline:
          baseline.yaml: |
            #@ load("@ytt:data", "data")
            #@ load("@trel:release", "release")
            ---
            apiVersion: v1
            kind: ResourceQuota
            metadata: {name: baseline}
            spec:
              hard:
                pods: #@ str(data.values.quota.pods)
                requests.memory: #@ data.values.quota.memory
            ---
            apiVersion: networking.k8s.io/v1
            kind: NetworkPolicy
            metadata: {name: baseline}
            spec:
              podSelector: {}
              policyTypes: [Ingress]
              ingress:
              - from:
                #@ for/end name in [release.target.name] + list(data.values.allowFrom):
                - namespaceSelector:
                    matchLabels:
                      kubernetes.io/metadata.name: #@ name
            ---
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: ca-bundle}
            data:
              ca.crt: #@ data.values.caBundle
