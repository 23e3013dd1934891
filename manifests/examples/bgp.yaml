# BGP: every node announces each address, and the router spreads the traffic over them.
# With BFD on the router too, it drops a dead node's path after three missed packets.
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: routed
  namespace: metallb-system
spec:
  addresses:
    - 10.3.0.10-10.3.0.250
    - fd00:3::10-fd00:3::250
  autoAssign: false
---
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata:
  name: fast
  namespace: metallb-system
spec:
  receiveInterval: 100
  transmitInterval: 100
  detectMultiplier: 3
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata:
  name: router
  namespace: metallb-system
spec:
  myASN: 64512
  peerASN: 64513
  peerAddress: 10.1.0.1
  bfdProfile: fast
  # Carry the IPv6 routes on this IPv4 session too.
  dualStackAddressFamily: true
  # The router keeps a node's routes while its speaker is upgraded.
  enableGracefulRestart: true
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata:
  name: routed
  namespace: metallb-system
spec:
  ipAddressPools: [routed]
---
apiVersion: v1
kind: Service
metadata:
  name: web-routed
  namespace: default
  annotations:
    metallb.io/address-pool: routed
spec:
  type: LoadBalancer
  ipFamilyPolicy: PreferDualStack
  selector:
    app: web
  ports:
    - name: http
      port: 80
