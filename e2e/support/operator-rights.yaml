# One test's namespaces and accounts. The operator cannot get, create, change or delete a managed object as itself.
apiVersion: v1
kind: Namespace
metadata: {name: $NS}
---
apiVersion: v1
kind: Namespace
metadata: {name: $NS-operator}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: trel, namespace: $NS-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: trel}
rules:
- {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
- {apiGroups: [trel.dev], resources: [templatereleases], verbs: [get, create, patch, delete]}
- {apiGroups: [trel.dev], resources: [templatereleases/status, templatereleasesets, templatereleasesets/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trel}
subjects: [{kind: ServiceAccount, name: trel, namespace: $NS-operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: trel, namespace: $NS-operator}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: trel, namespace: $NS-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trel}
subjects: [{kind: ServiceAccount, name: trel, namespace: $NS-operator}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS-deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]
