apiVersion: v2
name: herald
description: A MetalLB-compatible load balancer for bare-metal Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [load-balancer, bare-metal, arp, ndp, bgp, bfd]
