{{- define "meta" -}}
labels: {app.kubernetes.io/name: metallb, app.kubernetes.io/component: {{ . }}}
{{- end }}
{{- range list "controller" "speaker" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: metallb-{{ . }}, {{ include "meta" . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "metallb:{{ . }}", {{ include "meta" . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "metallb:{{ . }}", {{ include "meta" . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "metallb:{{ . }}"}
subjects: [{kind: ServiceAccount, name: metallb-{{ . }}, namespace: metallb-system}]
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: metallb-webhook-cert, {{ include "meta" "controller" }}}
---
apiVersion: v1
kind: Service
metadata: {name: metallb-webhook-service, {{ include "meta" "controller" }}}
spec:
  selector: {app.kubernetes.io/name: metallb, app.kubernetes.io/component: controller}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: metallb-controller, {{ include "meta" "controller" }}}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/name: metallb, app.kubernetes.io/component: controller}}
  template:
    metadata: { {{- include "meta" "controller" }}}
    spec:
      serviceAccountName: metallb-controller
      containers: [{name: controller, image: "localhost/pause:1"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: metallb-speaker, {{ include "meta" "speaker" }}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: metallb, app.kubernetes.io/component: speaker}}
  template:
    metadata: { {{- include "meta" "speaker" }}}
    spec:
      serviceAccountName: metallb-speaker
      hostNetwork: true
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - name: speaker
          image: localhost/pause:1
          args: ["--hold=:9120", "--hold=127.0.0.1:17472"]
          ports: [{containerPort: 9120}]
{{- if .Values.webhook }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: metallb-webhook-configuration, {{ include "meta" "controller" }}}
webhooks:
  - name: ipaddresspoolvalidationwebhook.metallb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {name: metallb-webhook-service, namespace: metallb-system}}
    rules: [{apiGroups: [metallb.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"]}]
{{- end }}
