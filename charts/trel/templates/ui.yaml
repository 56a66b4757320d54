{{- if (.Values.ui).enabled }}
{{- /* Its name differs from the operator's, so that no selector of the operator's takes it in. */}}
{{- $selector := dict "app.kubernetes.io/name" "trel-ui" }}
{{- $labels := merge (deepCopy $selector) (include "trel.labels" . | fromYaml) }}
{{- if has "ui" (.Values.shards | default list) }}
{{- fail "the shard `ui` would have the name of the web page, trel-ui" }}
{{- end }}
# No role is bound to it, and its pods get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trel-ui
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: trel-ui
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    {{- toYaml $selector | nindent 4 }}
  ports:
  - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trel-ui
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ .Values.ui.replicas }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $selector | nindent 8 }}
    spec:
      serviceAccountName: trel-ui
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
      - name: trel
        {{- include "trel.image" . | nindent 8 }}
        args:
        - ui
        - --shared
        - --address={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:8080
        {{- with .Values.allowHosts }}
        - {{ join "," . | printf "--allow-hosts=%s" | quote }}
        {{- end }}
        {{- if .Values.requireSignatures }}
        - --require-signatures
        {{- end }}
        {{- range .Values.ui.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- with .Values.ui.extraEnv }}
        env:
          {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: http, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 5
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          {{- toYaml .Values.ui.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: cluster, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- with .Values.ui.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
      - name: tmp
        emptyDir: {sizeLimit: 4Gi}
      # What Kubernetes would mount there, less the token.
      - name: cluster
        projected:
          sources:
          - configMap: {name: kube-root-ca.crt}
          - downwardAPI:
              items:
              - {path: namespace, fieldRef: {fieldPath: metadata.namespace}}
      {{- with .Values.ui.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
