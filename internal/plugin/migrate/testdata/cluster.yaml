# MetalLB on three nodes, as its manifest with frr-k8s names things, and some things that are not MetalLB's.
- {apiVersion: v1, kind: Node, metadata: {name: a}}
- {apiVersion: v1, kind: Node, metadata: {name: b}}
- {apiVersion: v1, kind: Node, metadata: {name: c}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: bgppeers.metallb.io}
  spec: {group: metallb.io, conversion: {strategy: Webhook}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: metallb-webhook-configuration}
  webhooks: [{name: pools.metallb.io, clientConfig: {service: {name: metallb-webhook-service, namespace: lb}}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: controller, namespace: lb, labels: &controller {app: metallb, component: controller}}
  spec: {replicas: 1, selector: {matchLabels: *controller}}
- {apiVersion: v1, kind: Pod, metadata: {name: controller-1, namespace: lb, labels: *controller}, spec: {nodeName: a}}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: speaker, namespace: lb, labels: &speaker {app: metallb, component: speaker}}
  spec:
    template:
      spec:
        tolerations: [{key: node-role.kubernetes.io/control-plane}]
        containers: [{name: speaker, env: [{name: METALLB_BGP_TYPE, value: frr-k8s}]}]
- {apiVersion: v1, kind: Pod, metadata: {name: speaker-a, namespace: lb, labels: *speaker}, spec: {nodeName: a, hostNetwork: true}}
- {apiVersion: v1, kind: Pod, metadata: {name: speaker-b, namespace: lb, labels: *speaker}, spec: {nodeName: b, hostNetwork: true}}
- {apiVersion: v1, kind: Pod, metadata: {name: speaker-c, namespace: lb, labels: *speaker}, spec: {nodeName: c, hostNetwork: true}}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: frr-k8s-daemon, namespace: lb, labels: &frr {app: frr-k8s}}}
- {apiVersion: v1, kind: Pod, metadata: {name: frr-a, namespace: lb, labels: *frr}, spec: {nodeName: a, hostNetwork: true}}
- apiVersion: frrk8s.metallb.io/v1beta1
  kind: FRRConfiguration
  metadata: {name: metallb-a, namespace: lb}
  spec: {nodeSelector: {matchLabels: {kubernetes.io/hostname: a}}}
- {apiVersion: v1, kind: Secret, metadata: {name: memberlist, namespace: lb}, data: {secretkey: eA==}}
- {apiVersion: v1, kind: Service, metadata: {name: metallb-webhook-service, namespace: lb}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: speaker, namespace: lb, labels: *speaker}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "lb:speaker", labels: *speaker}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: "lb:speaker", labels: *speaker}
  roleRef: {name: "lb:speaker"}
  subjects: [{name: speaker, namespace: lb}]
- {apiVersion: metallb.io/v1beta1, kind: ServiceL2Status, metadata: {name: l2-abcde, generateName: l2-, namespace: lb}}

# What follows must outlive the migration.
- {apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: keep, namespace: lb}, spec: {addresses: [192.0.2.64/28]}}
- {apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: keep, namespace: lb}}
- apiVersion: metallb.io/v1beta2
  kind: BGPPeer
  metadata: {name: keep, namespace: lb}
  spec: {myASN: 64512, peerASN: 64513, peerAddress: 198.51.100.1}
- {apiVersion: metallb.io/v1beta1, kind: ServiceL2Status, metadata: {name: keep, namespace: lb}}
- {apiVersion: v1, kind: Secret, metadata: {name: keep, namespace: lb, labels: {app: metallb}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: keep, namespace: lb, labels: {app: metallb}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: keep, labels: *speaker}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: keep, labels: *speaker}
  roleRef: {name: keep}
  subjects: [{name: speaker, namespace: another-metallb}]
- apiVersion: v1
  kind: Service
  metadata: {name: keep, namespace: shop}
  spec: {type: LoadBalancer, clusterIPs: [10.96.0.9]}
  status: {loadBalancer: {ingress: [{ip: 192.0.2.65}]}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: keep, namespace: shop, labels: {kubernetes.io/service-name: keep}}
  addressType: IPv4
  endpoints: [{addresses: [10.244.0.9]}]
