{{- if .Values.policies }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: trel-policies
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trel.labels" . | nindent 4 }}
data:
  policies.yaml: {{ toYaml .Values.policies | printf "%s\n" | quote }}
{{- end }}
