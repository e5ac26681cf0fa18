{{- /* A template, since Helm never upgrades what is in a chart's crds/. The file is a link to the one copy. */}}
{{- range .Files.Get "crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- if not $crd.spec }}
{{- fail "crds.yaml must be a symbolic link to crds/servicepool.yaml: clone with `git -c core.symlinks=true`" }}
{{- end }}
{{- if $.Values.crds.keep }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
