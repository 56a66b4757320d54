{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- range $shard := prepend (.Values.shards | default list) "default" }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "trel.shardName" $shard }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trel.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "trel.shardSelector" $shard | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "trel.shardSelector" $shard | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with .Values.policies }}
      {{- $_ := set $annotations "trel.dev/policies-checksum" (toYaml . | sha256sum) }}
      {{- end }}
      {{- with .Values.notify }}
      {{- $_ := set $annotations "trel.dev/notify-checksum" (toYaml . | sha256sum) }}
      {{- end }}
      {{- with (.Values.credentialProviders).providers }}
      {{- $_ := set $annotations "trel.dev/providers-checksum" (toYaml . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: trel
      enableServiceLinks: false
      # Longer than --drain-timeout and the handover.
      terminationGracePeriodSeconds: 35
      {{- range $field := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "trel.shardSelector" $shard | nindent 18 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
      - name: trel
        {{- include "trel.image" . | nindent 8 }}
        args:
        - operator
        - --log-level={{ .Values.log.level }}
        - --log-format={{ .Values.log.format }}
        - --metrics-address={{ $any }}:8080
        {{- if .Values.webhook.enabled }}
        - --webhook-address={{ $any }}:9292
        {{- end }}
        {{- if ne $shard "default" }}
        - --shard={{ $shard }}
        {{- end }}
        {{- with .Values.allowHosts }}
        - {{ join "," . | printf "--allow-hosts=%s" | quote }}
        {{- end }}
        {{- if .Values.requireSignatures }}
        - --require-signatures
        {{- end }}
        {{- if .Values.policies }}
        - --policies=/etc/trel/policies.yaml
        {{- end }}
        {{- if .Values.notify }}
        - --notify=/etc/trel-notify/notify.yaml
        {{- end }}
        {{- with .Values.uiUrl }}
        - {{ printf "--ui-url=%s" . | quote }}
        {{- end }}
        {{- if (.Values.credentialProviders).providers }}
        - --credential-provider-config=/etc/trel-providers/config.yaml
        - {{ printf "--credential-provider-bin-dir=%s" .Values.credentialProviders.binDir | quote }}
        {{- with .Values.credentialProviders.cloudIdentityNamespaces }}
        - {{ join "," . | printf "--cloud-identity-namespaces=%s" | quote }}
        {{- end }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: TREL_IDENTITY
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: TREL_ADVERTISE_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        {{- if .Values.webhook.enabled }}
        - {name: webhook, containerPort: 9292}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if .Values.policies }}
        - {name: policies, mountPath: /etc/trel, readOnly: true}
        {{- end }}
        {{- if .Values.notify }}
        - {name: notify, mountPath: /etc/trel-notify, readOnly: true}
        {{- end }}
        {{- if (.Values.credentialProviders).providers }}
        - {name: provider-config, mountPath: /etc/trel-providers, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
      - name: tmp
        {{- /* helm merges another kind of volume with the default. */}}
        {{- omit .Values.temporaryVolume "emptyDir" | default .Values.temporaryVolume | toYaml | nindent 8 }}
      {{- if .Values.policies }}
      - name: policies
        configMap: {name: trel-policies}
      {{- end }}
      {{- if .Values.notify }}
      - name: notify
        configMap: {name: trel-notify}
      {{- end }}
      {{- if (.Values.credentialProviders).providers }}
      - name: provider-config
        configMap: {name: trel-providers}
      {{- end }}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
{{- end }}
