# An ingress controller's Service, moved from NodePort to LoadBalancer with the pool in layer2.yaml.
# Its node ports stay open, so old clients keep working while DNS moves to the new address.
# Give it the name, namespace and selector of the Service that you have.
apiVersion: v1
kind: Service
metadata:
  name: ingress
  namespace: default
  annotations:
    # The address goes into DNS, so pin it.
    herald.lb/ipv4: 10.1.128.100
spec:
  type: LoadBalancer # was NodePort
  # The controller sees clients' own addresses. Only nodes that run one of its pods
  # then answer, on the node ports too.
  externalTrafficPolicy: Local
  selector:
    app: web
  ports:
    - name: http
      port: 80
      nodePort: 30080
    - name: https
      port: 443
      nodePort: 30443
