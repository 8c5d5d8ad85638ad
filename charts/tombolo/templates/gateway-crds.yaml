{{- if and .Values.controller.enabled .Values.rbac.clusterRoles (dig "policy" "crds" true .Values.AsMap) }}
{{- range .Files.Get "files/gateway-crds.yaml" | splitList "---\n" | compact }}
{{- $crd := fromYaml . }}
{{- /* Helm refuses to take over what another release, or nobody, owns. */}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- if or (not $live) (and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace)) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
