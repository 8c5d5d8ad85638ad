{{- if and .Values.fleet.enabled .Values.fleet.crds }}
{{- range .Files.Get "files/fleet-crds.yaml" | splitList "---\n" | compact }}
---
{{ merge (fromYaml .) (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
