{{- with .Values.notify }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: trel-notify
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "trel.labels" $ | nindent 4 }}
data:
  notify.yaml: {{ toYaml . | printf "%s\n" | quote }}
{{- end }}
