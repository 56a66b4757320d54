{{- range $shard := prepend (.Values.shards | default list) "default" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "trel.shardName" $shard }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "trel.labels" $ | nindent 4 }}
spec:
  selector:
    {{- include "trel.shardSelector" $shard | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
  {{- if $.Values.webhook.enabled }}
  - {name: webhook, port: 9292, targetPort: webhook}
  {{- end }}
{{- end }}
