# One pod that finishes its connections before it ends, and whose successor runs on the other node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingress, namespace: default}
spec:
  selector: {matchLabels: {app: ingress}}
  template:
    metadata: {labels: {app: ingress}}
    spec:
      terminationGracePeriodSeconds: 600
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: ingress}}}
      containers:
        - name: web
          image: localhost/web:1
          readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, timeoutSeconds: 10}
          env:
            - {name: DRAIN, value: "yes"}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
