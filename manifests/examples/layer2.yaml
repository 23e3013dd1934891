# Layer 2: one node answers ARP and NDP for each address, and another takes over if it fails.
# Use addresses from the nodes' own subnet that nothing else hands out.
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: lan
  namespace: metallb-system
spec:
  addresses:
    - 10.1.128.10-10.1.128.250
    - fd00:1::1:10-fd00:1::1:250
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata:
  name: lan
  namespace: metallb-system
spec:
  ipAddressPools: [lan]
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: default
spec:
  type: LoadBalancer
  ipFamilyPolicy: PreferDualStack
  selector:
    app: web
  ports:
    - name: http
      port: 80
