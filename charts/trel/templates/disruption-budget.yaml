{{- if .Values.podDisruptionBudget.enabled }}
{{- range $shard := prepend (.Values.shards | default list) "default" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "trel.shardName" $shard }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "trel.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "trel.shardSelector" $shard | nindent 6 }}
{{- end }}
{{- end }}
