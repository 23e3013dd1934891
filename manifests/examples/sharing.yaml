# Two Services on one address, from the pool in layer2.yaml.
# They need the same sharing key and different ports.
apiVersion: v1
kind: Service
metadata:
  name: site
  namespace: default
  annotations:
    metallb.io/allow-shared-ip: site
    metallb.io/loadBalancerIPs: 10.1.128.90
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: site-admin
  namespace: default
  annotations:
    metallb.io/allow-shared-ip: site
    metallb.io/loadBalancerIPs: 10.1.128.90
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: admin
      port: 8080
      targetPort: 80
