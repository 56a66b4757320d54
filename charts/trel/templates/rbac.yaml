apiVersion: v1
kind: ServiceAccount
metadata:
  name: trel
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trel.labels" . | nindent 4 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
# trel reads a release's inputs and writes its objects as the release's ServiceAccount, never as itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trel
  labels:
    {{- include "trel.labels" . | nindent 4 }}
rules:
# To see changes to any kind that a release has. It asks for metadata only, which RBAC cannot express.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
{{- if (.Values.credentialProviders).providers }}
# A credential provider gets a token of the release's ServiceAccount.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  verbs: [create]
{{- end }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trel
  labels:
    {{- include "trel.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trel}
subjects:
- kind: ServiceAccount
  name: trel
  namespace: {{ .Release.Namespace }}
---
# For the stored state, the key, and leader election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trel
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trel.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, update, delete, deletecollection]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trel
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trel.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trel}
subjects:
- kind: ServiceAccount
  name: trel
  namespace: {{ .Release.Namespace }}
