apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trel-view
  labels:
    {{- include "trel.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
- apiGroups: [trel.dev]
  resources: [templatereleases, templatereleasesets]
  verbs: [get, list, watch]
---
# Whoever may edit a release can act as any ServiceAccount of its namespace, as the built-in edit role can already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trel-edit
  labels:
    {{- include "trel.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
- apiGroups: [trel.dev]
  resources: [templatereleases, templatereleasesets]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
