{{- $prometheus := .Values.prometheus }}
{{- if $prometheus.serviceMonitor.enabled }}
{{- range $component := include "herald.components" . | splitList " " }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "herald.metadata" (list $ $component) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "herald.selector" (list $ $component) | nindent 4 }}
  ports:
    - name: metrics
      port: {{ $prometheus.metricsPort }}
{{- end }}
{{- with $prometheus.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "herald.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .additionalLabels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: herald
  endpoints:
    - port: metrics
      # The programs' own service and node labels must not be renamed.
      honorLabels: true
      {{- if not $prometheus.plainHTTP }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        {{- toYaml .tlsConfig | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick . "interval" "relabelings" "metricRelabelings" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}

{{- if $prometheus.serviceAccount }}
{{- $metadata := include "herald.metadata" (list $ "metrics") }}
{{- $clusterMetadata := omit (fromYaml $metadata) "namespace" | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $clusterMetadata | nindent 2 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods, services, endpoints]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
{{- range $kind, $metadata := dict "ClusterRole" $clusterMetadata "Role" $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: herald-metrics
subjects:
  - kind: ServiceAccount
    name: {{ quote $prometheus.serviceAccount }}
    namespace: {{ quote $prometheus.namespace }}
{{- end }}
{{- end }}

{{- if $prometheus.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "herald.metadata" (list $ "alerts") | nindent 2 }}
    {{- with $prometheus.prometheusRule.additionalLabels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "herald.metadata" (list $ "dashboard") | nindent 2 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .Values.dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  herald.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
