# A fixed address of each family, from the pool in layer2.yaml.
# Leave one annotation out, and that family's address is chosen for you.
apiVersion: v1
kind: Service
metadata:
  name: web-pinned
  namespace: default
  annotations:
    herald.lb/ipv4: 10.1.128.80
    herald.lb/ipv6: fd00:1::1:80
spec:
  type: LoadBalancer
  ipFamilyPolicy: RequireDualStack
  selector:
    app: web
  ports:
    - name: http
      port: 80
