image:
  # Where you pushed the image that the Dockerfile builds.
  repository: trel
  # By default the chart's appVersion. A digest wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For each shard. One leads, and the others stand by.
replicas: 2
# Each name gets a Deployment for the releases labelled trel.dev/shard=NAME. The default shard has the unlabelled ones.
shards: []

crds:
  # The definitions are upgraded with the chart, and stay when it is uninstalled.
  install: true
rbac:
  # Adds releases and sets to the built-in view, edit and admin roles.
  aggregate: true

log:
  level: info
  format: json
# Fetch only from these hosts, such as "*.example.com". Empty allows any.
allowHosts: []
# Refuse remote sources without `verify`, and whatever else is remote and cannot be verified.
requireSignatures: false
# Policies for all releases, as in a release's spec.policies.
policies: []
# Receivers for all releases and sets, as in a release's spec.notify. Their Secrets are in the chart's namespace.
notify: []
# Where people reach the web page, such as https://trel.example.com, for the links in notifications.
uiUrl: ""
credentialProviders:
  # For cloud registries: the `providers` of a kubelet's CredentialProviderConfig.
  providers: []
  # Where their programs are. Mount them with extraVolumes, or add them to the image.
  binDir: /providers
  # The namespaces for whose releases a provider may use the operator's own cloud identity.
  cloudIdentityNamespaces: []
# For the operator's ServiceAccount, such as the role of its own cloud identity.
serviceAccountAnnotations: {}
# Further flags of `trel operator`, such as --max-rolling=10.
extraArgs: []
# Such as HTTPS_PROXY, or SSL_CERT_FILE for a mounted bundle.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Listens on IPv6 too, which a cluster whose pods have IPv6 addresses needs.
ipv6: false
webhook:
  # Takes push webhooks on the Service's port 9292.
  enabled: true

ui:
  # The web page, on port 8080 of the Service trel-ui. It has no rights: each user brings a token.
  enabled: false
  replicas: 1
  # Further flags of `trel ui`, such as --allow-networks.
  extraArgs: []
  # The page gets none of the operator's extraEnv and extraVolumes, which may hold credentials.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    # Up to four renders of 512 MiB each can run beside the server.
    limits: {memory: 3Gi}

resources:
  requests: {cpu: 50m, memory: 128Mi}
  # Up to four renders of 512 MiB each, and two health rules of 128 MiB, can run beside the operator.
  limits: {memory: 3Gi}
# For fetched sources, of which 1 GiB is cached. Keep it larger than --temp-limit, which is 3Gi by default.
temporaryVolume:
  emptyDir: {sizeLimit: 4Gi}

podDisruptionBudget:
  enabled: true
podLabels: {}
podAnnotations: {}
# The image names its own user, 65532, so a platform that assigns one can.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# By default the replicas of a shard prefer different nodes.
affinity: {}

# These two need the Prometheus Operator's definitions.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
