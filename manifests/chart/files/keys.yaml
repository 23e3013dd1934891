# What templates/check.yaml knows about values. A test keeps `known` in step with values.yaml.

# The keys of each section. What lies below any other key is free-form.
known:
  "": [image, imagePullSecrets, loadBalancerClass, namespace, crds, ipAddressPools, l2Advertisements,
    bgpAdvertisements, bgpPeers, bfdProfiles, communities, controller, speaker, tls, prometheus, dashboard]
  image: [registry, tag, pullPolicy]
  namespace: [create]
  crds: [enabled]
  controller: [replicas, logLevel, image, extraArgs, resources, priorityClassName, nodeSelector, tolerations,
    tolerateMaster, affinity, labels, podAnnotations]
  controller.image: [repository, tag, pullPolicy]
  speaker: [enabled, logLevel, image, extraArgs, failoverTime, restartGrace, nftables, ignoreExcludeLB, healthPort, resources,
    priorityClassName, nodeSelector, tolerations, tolerateMaster, affinity, labels, podAnnotations, updateStrategy]
  speaker.image: [repository, tag, pullPolicy]
  tls: [minVersion, cipherSuites, curvePreferences, controllerMetricsTLSSecret, speakerMetricsTLSSecret]
  prometheus: [metricsPort, plainHTTP, scrapeAnnotations, serviceAccount, namespace, serviceMonitor, prometheusRule]
  prometheus.serviceMonitor: [enabled, additionalLabels, interval, tlsConfig, relabelings, metricRelabelings]
  prometheus.prometheusRule: [enabled, additionalLabels]
  dashboard: [enabled, labels, annotations]

# Values of MetalLB's chart that ask for what Herald does anyway. They are accepted, and so is any part of
# one. A value under `replaced` is also accepted when it is empty.
harmless:
  nameOverride: herald
  fullnameOverride: herald
  rbac: {create: true}
  psp: {create: false}
  frrk8s: {external: false, secretPassthrough: false}
  frr-k8s: {prometheus: {serviceMonitor: {enabled: false}}}
  networkpolicies: {defaultDeny: false}
  crds.validationFailurePolicy: Ignore
  controller.webhookMode: disabled
  controller.enabled: true
  controller.strategy: {type: RollingUpdate}
  controller.serviceAccount: {create: true, name: herald-controller}
  speaker.serviceAccount: {create: true, name: herald-speaker}
  controller.securityContext: &user {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
  speaker.securityContext: *user
  controller.livenessProbe: &enabled {enabled: true}
  controller.readinessProbe: *enabled
  speaker.livenessProbe: *enabled
  speaker.readinessProbe: *enabled
  speaker.startupProbe: *enabled
  speaker.memberlist: *enabled
  speaker.excludeInterfaces: *enabled
  prometheus.rbacPrometheus: true
  prometheus.serviceMonitor.controller: &unverified {tlsConfig: {insecureSkipVerify: true}}
  prometheus.serviceMonitor.speaker: *unverified
  prometheus.prometheusRule.staleConfig: *enabled
  prometheus.prometheusRule.configNotLoaded: *enabled
  prometheus.prometheusRule.addressPoolExhausted: *enabled
  prometheus.prometheusRule.addressPoolUsage: *enabled
  prometheus.prometheusRule.bgpSessionDown: *enabled

# Parts of MetalLB that Herald lacks. With `enabled: false`, the rest of their values does not matter.
absent: [frrk8s, networkpolicies, speaker.frr, prometheus.podMonitor]

# Values of MetalLB's chart that Herald lacks, and what to do about each.
replaced:
  configInline: remove it, and apply the objects that `kubectl herald migrate convert -f VALUES-FILE` prints
  existingConfigMap: remove it, and apply the objects that `kubectl herald migrate convert CONFIGMAP` prints
  nameOverride: &names remove it; the objects are always named herald-controller and herald-speaker
  fullnameOverride: *names
  rbac: remove it; the chart always makes its roles
  psp: use namespace.create, which sets the Pod Security labels
  frrk8s: &frr remove it; the speaker does IPv6, BFD and graceful restart itself, without FRR, and sends both families over one session to a BGPPeer with dualStackAddressFamily
  frr-k8s: *frr
  networkpolicies: write a NetworkPolicy of your own; the controller dials the API server and serves prometheus.metricsPort
  crds.validationFailurePolicy: &webhook remove it; Herald has no webhook
  controller.webhookMode: *webhook
  controller.enabled: remove it; to run no controller, set controller.replicas to 0
  controller.strategy: remove it; the replicas elect a leader, so a rolling update is safe
  controller.serviceAccount: *names
  speaker.serviceAccount: *names
  controller.securityContext: &security remove it; the pods run as 65532 with a read-only root and only the speaker's NET_RAW
  speaker.securityContext: *security
  controller.livenessProbe: &probes remove it; the probes are always on
  controller.readinessProbe: *probes
  speaker.livenessProbe: &speakerProbes remove it; the probes are always on, and speaker.healthPort moves them
  speaker.readinessProbe: *speakerProbes
  speaker.startupProbe: *speakerProbes
  controller.runtimeClassName: &patch patch the pod with a post-renderer or with kustomize
  speaker.runtimeClassName: *patch
  controller.extraContainers: *patch
  speaker.extraContainers: *patch
  speaker.memberlist: remove it; speakers find each other on the segment, and speaker.failoverTime sets the timing
  speaker.excludeInterfaces: remove it; the speaker leaves out pods' interfaces itself, and --exclude-interfaces in speaker.extraArgs leaves out more
  speaker.bgpDebounceTimeout: &sidecar remove it; it is for FRR, which Herald does not run
  speaker.frr: *frr
  speaker.reloader: *sidecar
  speaker.frrMetrics: *sidecar
  speaker.initContainers: *sidecar
  prometheus.podMonitor: use prometheus.serviceMonitor instead
  prometheus.rbacPrometheus: remove it; access is granted only if prometheus.serviceAccount and prometheus.namespace are set
  prometheus.secureMetricsPort: use prometheus.metricsPort, which serves HTTPS
  prometheus.rbacProxy: remove it; the programs check the scraper's token themselves
  prometheus.serviceMonitor.controller: &monitor use prometheus.serviceMonitor.additionalLabels and .tlsConfig; one monitor covers both programs
  prometheus.serviceMonitor.speaker: *monitor
  prometheus.serviceMonitor.jobLabel: use prometheus.serviceMonitor.relabelings
  prometheus.prometheusRule.staleConfig: &rules turn prometheus.prometheusRule off and put an edited copy of the chart's files/alerts.yaml under spec in a PrometheusRule of your own
  prometheus.prometheusRule.configNotLoaded: *rules
  prometheus.prometheusRule.addressPoolExhausted: *rules
  prometheus.prometheusRule.addressPoolUsage: *rules
  prometheus.prometheusRule.bgpSessionDown: *rules
  prometheus.prometheusRule.extraAlerts: put them in a PrometheusRule of your own
  prometheus.prometheusRule.annotations: &annotations add them with a post-renderer or with kustomize
  prometheus.serviceMonitor.annotations: *annotations

# Keys of an entry of ipAddressPools and the like that do not belong under its spec either.
entry:
  apiVersion: remove it
  kind: remove it
  namespace: remove it; the object goes to the release's namespace
  metadata: move what it holds up to the entry
  protocol: remove it, and add an entry to l2Advertisements or bgpAdvertisements
