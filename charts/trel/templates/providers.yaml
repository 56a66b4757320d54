{{- with (.Values.credentialProviders).providers }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: trel-providers
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "trel.labels" $ | nindent 4 }}
data:
  config.yaml: {{ dict "providers" . | toYaml | printf "%s\n" | quote }}
{{- end }}
