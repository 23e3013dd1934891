{{- /*
Helm cannot install an object together with its CRD. So while the cluster lacks the kind,
the object is a hook, which runs once the CRDs are in. It carries the marks of ownership,
so that the next upgrade adopts it as an ordinary object without deleting it.
*/}}
{{- range $list, $type := include "herald.configKinds" . | fromYaml }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" }}
{{- $labels := dict "app.kubernetes.io/managed-by" "Helm" }}
{{- if not ($.Capabilities.APIVersions.Has (printf "%s/%s" $type.apiVersion $type.kind)) }}
  {{- $annotations = merge $annotations (dict "helm.sh/hook" "post-install,post-upgrade" "meta.helm.sh/release-name" $.Release.Name "meta.helm.sh/release-namespace" $.Release.Namespace) }}
{{- end }}
{{- range get $.Values $list }}
---
apiVersion: {{ $type.apiVersion }}
kind: {{ $type.kind }}
metadata:
  name: {{ quote .name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (dict) $labels (.labels | default dict) | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict) $annotations (.annotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- .spec | default dict | toYaml | nindent 2 }}
{{- end }}
{{- end }}
