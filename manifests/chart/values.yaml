image:
  # Where `make images push REGISTRY=…` put herald-controller and herald-speaker.
  registry: localhost
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Serve only this spec.loadBalancerClass. Empty serves classless Services and herald.lb/herald.
loadBalancerClass: ""

namespace:
  # Render the Namespace with the Pod Security labels that the speakers need.
  # A namespace that exists and is not this release's is left alone.
  create: true

crds:
  # Install and upgrade the CRDs. Uninstalling never removes them.
  enabled: true

# Configuration, installed with the release and kept when it is uninstalled. On the first
# install, pass --wait. Each entry has a name and a spec, and may have labels and annotations:
#
#   ipAddressPools:
#     - name: default
#       spec:
#         addresses: [192.0.2.192/26]
#   l2Advertisements:
#     - name: default
ipAddressPools: []
l2Advertisements: []
bgpAdvertisements: []
bgpPeers: []
bfdProfiles: []
communities: []

controller:
  # One replica leads and the others stand by. They may share a node.
  replicas: 2
  logLevel: info
  # Each of these overrides what `image` above gives.
  image:
    repository: ""
    tag: ""
    pullPolicy: ""
  extraArgs: []
  resources:
    requests:
      cpu: 10m
      memory: 48Mi
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  # Also run on control-plane nodes.
  tolerateMaster: true
  # Empty prefers one replica per node.
  affinity: {}
  labels: {}
  podAnnotations: {}

speaker:
  # Turn off to allocate addresses only, when something else announces them.
  enabled: true
  logLevel: info
  image:
    repository: ""
    tag: ""
    pullPolicy: ""
  extraArgs: []
  # How soon a dead node's layer 2 addresses move, such as 2s for Wi-Fi. Empty keeps the speaker's default.
  failoverTime: ""
  # How long a stopped speaker's layer 2 addresses stay on its node, such as 2m for slow image pulls. Empty keeps the speaker's default.
  restartGrace: ""
  # Keep TCP connections alive when their address moves, answer ping and refuse closed ports. It adds the NET_ADMIN capability.
  nftables: false
  # Announce from nodes labelled node.kubernetes.io/exclude-from-external-load-balancers too.
  ignoreExcludeLB: false
  # On the node's loopback. It is not MetalLB's 17472, so that both speakers can run during a migration.
  healthPort: 17473
  # Set no CPU limit: a throttled speaker looks dead to its peers and to BFD.
  resources:
    requests:
      cpu: 50m
      memory: 48Mi
  priorityClassName: system-node-critical
  nodeSelector: {}
  tolerations: []
  tolerateMaster: true
  affinity: {}
  labels: {}
  podAnnotations: {}
  updateStrategy:
    type: RollingUpdate

tls:
  # For the metrics endpoints. Empty keeps the programs' defaults.
  minVersion: ""
  cipherSuites: ""
  curvePreferences: ""
  # Secrets of type kubernetes.io/tls. Empty means a self-signed certificate.
  controllerMetricsTLSSecret: ""
  speakerMetricsTLSSecret: ""

prometheus:
  metricsPort: 9120
  # Serve metrics over HTTP to anyone, not over HTTPS to holders of an authorized token.
  plainHTTP: false
  # Put prometheus.io/ annotations on the pods.
  scrapeAnnotations: false
  # Prometheus' ServiceAccount and its namespace, to allow it to find and scrape the pods.
  serviceAccount: ""
  namespace: ""
  serviceMonitor:
    enabled: false
    additionalLabels: {}
    interval: ""
    tlsConfig:
      insecureSkipVerify: true
    relabelings: []
    metricRelabelings: []
  prometheusRule:
    enabled: false
    additionalLabels: {}

dashboard:
  # A ConfigMap for Grafana's dashboard sidecar.
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
