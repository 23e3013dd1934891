{{- if include "herald.ownsNamespace" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  annotations:
    helm.sh/resource-policy: keep
  {{- if .Values.speaker.enabled }}
  labels:
    # The speakers use the host's network and NET_RAW.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
  {{- end }}
{{- end }}
