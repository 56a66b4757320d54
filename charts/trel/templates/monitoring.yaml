{{- $labels := include "trel.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: trel
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge dict $labels (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: trel
  endpoints:
  - port: metrics
    interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: trel
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge dict $labels (.Values.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trel-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge dict $labels (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  trel.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
