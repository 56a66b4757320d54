{{- /* Helm never upgrades what is in a chart's crds/ folder, so they are templates. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/templaterelease*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
