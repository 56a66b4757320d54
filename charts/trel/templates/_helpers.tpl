{{/*
Names are fixed, since a cluster has one trel: two would fight over every release.
*/}}
{{- define "trel.labels" -}}
app.kubernetes.io/name: trel
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* These two take a shard's name. */}}
{{- define "trel.shardName" -}}
{{ if eq . "default" }}trel{{ else }}trel-{{ . }}{{ end }}
{{- end }}

{{- define "trel.shardSelector" -}}
app.kubernetes.io/name: trel
app.kubernetes.io/component: {{ printf "shard-%s" . }}
{{- end }}

{{- define "trel.image" -}}
{{- with .Values.image -}}
image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}
