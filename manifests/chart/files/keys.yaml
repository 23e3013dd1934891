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
  speaker: [enabled, logLevel, image, extraArgs, failoverTime, ignoreExcludeLB, healthPort, resources,
    priorityClassName, nodeSelector, tolerations, tolerateMaster, affinity, labels, podAnnotations, updateStrategy]
  speaker.image: [repository, tag, pullPolicy]
  tls: [minVersion, cipherSuites, curvePreferences, controllerMetricsTLSSecret, speakerMetricsTLSSecret]
  prometheus: [metricsPort, plainHTTP, scrapeAnnotations, serviceAccount, namespace, serviceMonitor, prometheusRule]
  prometheus.serviceMonitor: [enabled, additionalLabels, interval, tlsConfig, relabelings, metricRelabelings]
  prometheus.prometheusRule: [enabled, additionalLabels]
  dashboard: [enabled, labels, annotations]

# Values of MetalLB's chart that Herald lacks, and what to do about each.
replaced:
  configInline: convert it with `kubectl herald migrate convert`, or use ipAddressPools, l2Advertisements and bgpPeers
  existingConfigMap: convert the ConfigMap with `kubectl herald migrate convert`
  nameOverride: &names remove it; the objects are always named herald-controller and herald-speaker
  fullnameOverride: *names
  rbac: remove it; the chart always makes its roles
  psp: use namespace.create, which sets the Pod Security labels
  frrk8s: &frr remove it; the speaker does IPv6, BFD and graceful restart itself, without FRR
  frr-k8s: *frr
  networkpolicies: write a NetworkPolicy of your own; the controller dials the API server and serves prometheus.metricsPort
  crds.validationFailurePolicy: &webhook remove it; Herald has no webhook
  controller.webhookMode: *webhook
  controller.enabled: set controller.replicas to 0 to run no controller
  controller.strategy: remove it; the replicas elect a leader, so a rolling update is safe
  controller.serviceAccount: *names
  speaker.serviceAccount: *names
  controller.securityContext: &security remove it; the pods run as 65532 with a read-only root and only the speaker's NET_RAW
  speaker.securityContext: *security
  controller.livenessProbe: &probes remove it; the probes are always on
  controller.readinessProbe: *probes
  speaker.livenessProbe: &speakerProbes use speaker.healthPort to move the probes, which are always on
  speaker.readinessProbe: *speakerProbes
  speaker.startupProbe: *speakerProbes
  controller.runtimeClassName: &patch patch the pod with a post-renderer or with kustomize
  speaker.runtimeClassName: *patch
  controller.extraContainers: *patch
  speaker.extraContainers: *patch
  speaker.memberlist: remove it; speakers find each other on the segment, and speaker.failoverTime sets the timing
  speaker.excludeInterfaces: put --exclude-interfaces in speaker.extraArgs, or keep the ConfigMap metallb-excludel2
  speaker.bgpDebounceTimeout: *frr
  speaker.frr: *frr
  speaker.reloader: *frr
  speaker.frrMetrics: *frr
  speaker.initContainers: *frr
  prometheus.podMonitor: use prometheus.serviceMonitor
  prometheus.rbacPrometheus: set prometheus.serviceAccount and prometheus.namespace to grant access, or leave them empty
  prometheus.secureMetricsPort: use prometheus.metricsPort, which serves HTTPS
  prometheus.rbacProxy: remove it; the programs check the scraper's token themselves
  prometheus.serviceMonitor.controller: &monitor use prometheus.serviceMonitor.additionalLabels and .tlsConfig; one monitor covers both programs
  prometheus.serviceMonitor.speaker: *monitor
  prometheus.serviceMonitor.jobLabel: use prometheus.serviceMonitor.relabelings
  prometheus.prometheusRule.staleConfig: &rules turn prometheus.prometheusRule off and apply an edited copy of the chart's files/alerts.yaml
  prometheus.prometheusRule.configNotLoaded: *rules
  prometheus.prometheusRule.addressPoolExhausted: *rules
  prometheus.prometheusRule.addressPoolUsage: *rules
  prometheus.prometheusRule.bgpSessionDown: *rules
  prometheus.prometheusRule.extraAlerts: put them in a PrometheusRule of your own
  prometheus.prometheusRule.annotations: &annotations add them with a post-renderer or with kustomize
  prometheus.serviceMonitor.annotations: *annotations
