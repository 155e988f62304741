image:
  # A released chart names the image of its release here.
  repository: localhost/davit
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:HEX, used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each enabled entry becomes a Plugin of that name, and a ClusterRole with what it needs. An entry takes the fields of a
# Plugin's spec, and `rules`: further RBAC rules for the host. Any name but these four also needs `module`.
plugins:
  podgroup-owner: {enabled: false}
  kosmos-eviction-guard: {enabled: false}
  dedicated-volumes: {enabled: false}
  reclaimed-resources: {enabled: false}

# The brake that `helm install` gives each Plugin whose entry has none. A bundled module gets only upgradeDeletes. An
# upgrade leaves each Plugin the brake that it has, and `helm template` adds none.
defaultBrake: {upgradeDeletes: 10, deletesPerMinute: 500, children: 50000}

# The --shared-guest-memory and --shared-plan-memory that `helm install` gives the host. An upgrade keeps what the host
# has, and `helm template` adds neither. The flags in extraArgs take precedence.
defaultSharedMemory: {guests: 1Gi, plans: 1Gi}

# Where modules may come from, for the host and the agent.
modules:
  # Each entry has a `prefix` (such as registry.example.com/vendor, or "*") and a signer: either `key` (a cosign public
  # key in PEM), or for keyless signatures `issuer`, `identity` and perhaps `repository`. With any entry, only bundled
  # modules and modules signed by a signer of their prefix are loaded.
  trust: []
  # The text of a Sigstore trusted_root.json, for keyless signatures. By default, a built-in copy of the public one.
  trustedRoot: ""
  # PEM certificates to trust beside the public ones.
  caBundle: ""
  # Registries, as HOST[:PORT], that may use plain HTTP.
  plainHttp: []

uninstall:
  # Leave the Plugins, their Witnesses and both CRDs in the cluster.
  keepPlugins: false
  # Let the Namespace own the webhook configurations, so that they go when it goes. The host leaves this out for
  # those that Argo CD tracks, since Argo CD does not delete owned objects.
  namespaceOwnsWebhooks: true
  # Before `helm uninstall`, run a Job that deletes the Plugins and removes their finalizers and node resources.
  hook: true

tls:
  # A kubernetes.io/tls Secret for davit.NAMESPACE.svc, such as cert-manager's. Otherwise the host makes its own.
  existingSecret: ""
  # Of the host's own certificate: 90 days.
  lifetimeSeconds: 7776000
  # A ConfigMap whose ca.crt must have signed the API server's client certificate.
  clientCaConfigMap: ""

log:
  level: info
  format: text

replicas: 2
# "[::]" in an IPv6 cluster.
listenAddress: 0.0.0.0
# The pod's port that the API server calls. The firewall of a private GKE cluster lets through 10250.
webhookPort: 8443
# The pod's port for probes and metrics.
adminPort: 8080
# For an API server that cannot reach pods' addresses, as on EKS with another network plugin than Amazon's. Both ports
# must then be free on the nodes, and the namespace must allow privileged pod security.
hostNetwork: false
# For both webhook configurations, which also get admissions.enforcer/disabled: "true" unless it is set here.
webhookAnnotations: {}
# This is enough for the four bundled plugins and 15,000 pods. docs/how-to/sizing.md has larger clusters.
resources:
  requests: {cpu: 100m, memory: 160Mi}
# How long a stopping pod goes on serving, while the Service stops sending to it.
drainSeconds: 5
podDisruptionBudget:
  enabled: true
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# No user is named, so that OpenShift can choose one. Elsewhere it is the image's, 65532.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity:
  # A kosmos node stands for another cluster, behind a link that may be down.
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kosmos.io/node, operator: NotIn, values: ["true"]}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/component: host}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The DaemonSet that runs node hooks. It mounts host paths, so its namespace must allow privileged pod security.
agent:
  enabled: false
  cgroupMount: /sys/fs/cgroup
  # Holds the journal of original limits. It must outlive the pod, but need not outlive a reboot.
  stateDir: /run/davit
  # Further RBAC rules, for the objects that node hooks read.
  rules: []
  # The names of the Secrets that Plugins with node hooks have in pullSecrets.
  pullSecrets: []
  maxUnavailable: 10%
  resources:
    requests: {cpu: 10m, memory: 48Mi}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  # Root owns the cgroup files. The agent has no capabilities. Under SELinux add seLinuxOptions: {type: spc_t}.
  podSecurityContext:
    runAsUser: 0
    runAsGroup: 0
    seccompProfile: {type: RuntimeDefault}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - {operator: Exists}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: kosmos.io/node, operator: NotIn, values: ["true"]}
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers. Empty admits everybody, since the API server's address differs from cluster to cluster.
  webhookFrom: []
  # Who may reach the admin port, besides the replicas themselves.
  metricsFrom: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Alert rules, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the Grafana dashboard. The label is the one that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
