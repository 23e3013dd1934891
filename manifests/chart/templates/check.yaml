{{- /* Refuses values that would otherwise be ignored, all of them in one message. Renders nothing. */}}
{{- $keys := .Files.Get "files/keys.yaml" | fromYaml }}
{{- $faults := list }}
{{- range $section, $known := $keys.known }}
  {{- $values := $.Values }}
  {{- range compact (splitList "." $section) }}
    {{- $values = get $values . | default dict }}
  {{- end }}
  {{- range $key, $value := $values }}
    {{- $path := trimPrefix "." (printf "%s.%s" $section $key) }}
    {{- /* Helm hands `global` to every subchart, and `enabled` is how a parent chart switches one. */}}
    {{- $harmless := and (hasKey $keys.replaced $path) (or (eq (toJson $value) "[]") (not (include "herald.differs" (list $value (get $keys.harmless $path))))) }}
    {{- $off := and (has $path $keys.absent) (kindIs "map" $value) (eq (toJson $value.enabled) "false") (not $value.external) }}
    {{- if not (or (has $key $known) $harmless $off (eq $path "global") (and (not $.Chart.IsRoot) (eq $path "enabled"))) }}
      {{- $advice := get $keys.replaced $path | default (printf "unknown; use one of %s" (join ", " $known)) }}
      {{- $faults = append $faults (printf "%q: %s" $path $advice) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $list, $_ := include "herald.configKinds" . | fromYaml }}
  {{- range $i, $entry := get $.Values $list }}
    {{- range $key, $_ := omit $entry "name" "labels" "annotations" "spec" }}
      {{- $advice := get $keys.entry $key | default "move it under spec" }}
      {{- $faults = append $faults (printf "\"%s[%d].%s\": unknown; an entry has name, labels, annotations and spec, so %s" $list $i $key $advice) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $component := list "controller" "speaker" }}
  {{- if regexMatch "metallb[/-](controller|speaker)([:@].*)?$" (dig $component "image" "repository" "" $.Values.AsMap) }}
    {{- $faults = append $faults (printf "\"%s.image.repository\": this is MetalLB's image; remove it and its tag, and set image.registry" $component) }}
  {{- end }}
{{- end }}
{{- if ne (empty .Values.prometheus.serviceAccount) (empty .Values.prometheus.namespace) }}
  {{- $faults = append $faults "\"prometheus.serviceAccount\", \"prometheus.namespace\": set both or neither" }}
{{- end }}
{{- if $faults }}
  {{- fail (printf "Herald cannot use these values:\n  %s" (join "\n  " $faults)) }}
{{- end }}
