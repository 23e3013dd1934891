{{/* The helpers that take a list want the root context and a component: (list $ "speaker"). */}}

{{- define "herald.selector" -}}
app.kubernetes.io/name: herald
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "herald.metadata" -}}
{{- $root := index . 0 -}}
name: herald-{{ index . 1 }}
namespace: {{ $root.Release.Namespace }}
labels:
  {{- include "herald.selector" . | nindent 2 }}
{{- end }}

{{- define "herald.components" -}}
controller{{ if .Values.speaker.enabled }} speaker{{ end }}
{{- end }}

{{/* The values that hold configuration, and the kind of object in each. */}}
{{- define "herald.configKinds" -}}
ipAddressPools: {apiVersion: metallb.io/v1beta1, kind: IPAddressPool}
l2Advertisements: {apiVersion: metallb.io/v1beta1, kind: L2Advertisement}
bgpAdvertisements: {apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement}
bgpPeers: {apiVersion: metallb.io/v1beta2, kind: BGPPeer}
bfdProfiles: {apiVersion: metallb.io/v1beta1, kind: BFDProfile}
communities: {apiVersion: metallb.io/v1beta1, kind: Community}
{{- end }}

{{/* Takes a value and a reference. Not empty if some part of the value is set, and is not as in the reference. */}}
{{- define "herald.differs" -}}
{{- $value := index . 0 }}
{{- $reference := index . 1 }}
{{- if kindIs "map" $value }}
  {{- range $key, $part := $value }}
    {{- include "herald.differs" (list $part (get (ternary $reference dict (kindIs "map" $reference)) $key)) }}
  {{- end }}
{{- else if not (has (toJson $value) (list "null" (toJson "") (toJson $reference))) }}yes
{{- end }}
{{- end }}

{{/* Not empty if this release should render its Namespace. */}}
{{- define "herald.ownsNamespace" -}}
{{- if .Values.namespace.create }}
  {{- $live := lookup "v1" "Namespace" "" .Release.Namespace }}
  {{- if $live }}
    {{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) .Release.Name }}yes{{ end }}
  {{- /* On a cluster, Helm 3 fails to create a Namespace that its --create-namespace has just made. */}}
  {{- else if not (and (hasPrefix "v3" .Capabilities.HelmVersion.Version) (lookup "v1" "Namespace" "" "kube-system")) }}yes
  {{- end }}
{{- end }}
{{- end }}

{{- define "herald.podMetadata" -}}
{{- $root := index . 0 }}
{{- $own := get $root.Values (index . 1) }}
{{- $annotations := deepCopy ($own.podAnnotations | default dict) }}
{{- with $root.Values.prometheus }}
  {{- if .scrapeAnnotations }}
    {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .metricsPort) "prometheus.io/scheme" (ternary "http" "https" .plainHTTP)) }}
  {{- end }}
{{- end -}}
labels:
  {{- merge (include "herald.selector" . | fromYaml) ($own.labels | default dict) | toYaml | nindent 2 }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the two pod specs share. */}}
{{- define "herald.pod" -}}
{{- $root := index . 0 }}
{{- $component := index . 1 }}
{{- $own := get $root.Values $component -}}
serviceAccountName: herald-{{ $component }}
enableServiceLinks: false
terminationGracePeriodSeconds: 20
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") ($own.nodeSelector | default dict) | toYaml | nindent 2 }}
{{- $tolerations := $own.tolerations | default list }}
{{- if $own.tolerateMaster }}
  {{- range list "control-plane" "master" }}
    {{- $tolerations = append $tolerations (dict "key" (print "node-role.kubernetes.io/" .) "operator" "Exists" "effect" "NoSchedule") }}
  {{- end }}
{{- end }}
{{- with $tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $own.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with get $root.Values.tls (print $component "MetricsTLSSecret") }}
volumes:
  - name: metrics-tls
    secret:
      secretName: {{ quote . }}
{{- end }}
{{- end }}

{{/* What the two containers share. It ends with args, so that the caller can add its own. */}}
{{- define "herald.container" -}}
{{- $root := index . 0 }}
{{- $component := index . 1 }}
{{- $values := $root.Values }}
{{- $own := get $values $component }}
{{- $repository := $own.image.repository | default (printf "%s/herald-%s" (trimSuffix "/" $values.image.registry) $component) }}
{{- $certificate := get $values.tls (print $component "MetricsTLSSecret") -}}
image: {{ printf "%s:%s" $repository (coalesce $own.image.tag $values.image.tag $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $own.image.pullPolicy | default $values.image.pullPolicy }}
{{- with $own.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if $certificate }}
volumeMounts:
  - {name: metrics-tls, mountPath: /etc/herald/metrics-tls, readOnly: true}
{{- end }}
args:
  - --log-level={{ $own.logLevel }}
  - --port={{ $values.prometheus.metricsPort }}
  {{- if $values.prometheus.plainHTTP }}
  - --metrics-plain-http
  {{- end }}
  {{- if $certificate }}
  - --metrics-cert-dir=/etc/herald/metrics-tls
  {{- end }}
  {{- range $flag, $value := dict "lb-class" $values.loadBalancerClass "tls-min-version" $values.tls.minVersion "tls-cipher-suites" $values.tls.cipherSuites "tls-curve-preferences" $values.tls.curvePreferences }}
  {{- if $value }}
  - {{ printf "--%s=%s" $flag $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "herald.env" -}}
- name: METALLB_NAMESPACE
  valueFrom:
    fieldRef:
      fieldPath: metadata.namespace
- name: METALLB_POD_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- end }}

{{/*
Takes the host and port of the health endpoints. The startup probe is frequent because a
rolling update waits for it, and a speaker's peers stand in for it only for a while.
*/}}
{{- define "herald.probes" -}}
startupProbe:
  httpGet:
    {{- merge (dict "path" "/healthz") . | toYaml | nindent 4 }}
  periodSeconds: 1
  timeoutSeconds: 3
  failureThreshold: 120
livenessProbe:
  httpGet:
    {{- merge (dict "path" "/healthz") . | toYaml | nindent 4 }}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet:
    {{- merge (dict "path" "/readyz") . | toYaml | nindent 4 }}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 5
{{- end }}
