# Added to the chart's example-values.yaml.
ipAddressPools:
  - {name: lan, spec: {addresses: [10.1.128.10-10.1.128.250, "fd00:1::1:10-fd00:1::1:250"]}}
  - {name: routed, spec: {addresses: [10.3.0.10-10.3.0.250, "fd00:3::10-fd00:3::250"], autoAssign: false}}
bgpAdvertisements:
  - {name: routed, spec: {ipAddressPools: [routed]}}
bgpPeers:
  - name: router
    spec: {myASN: 64512, peerASN: 64513, peerAddress: 10.1.0.1, dualStackAddressFamily: true, enableGracefulRestart: true}
# So that a stall of the test machine is not taken for a node's death.
speaker: {failoverTime: 2s}
