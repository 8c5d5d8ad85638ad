{{/* The roles that the controller feeds, as a YAML list. */}}
{{- define "tombolo.fedRoles" -}}
{{- $enabled := dig "feed" "enabled" "auto" .Values.AsMap | toString }}
{{- $isAuto := and (eq $enabled "auto") .Values.rbac.create .Values.rbac.clusterRoles }}
{{- if and .Values.controller.enabled (or (eq $enabled "true") $isAuto) }}
{{- range $role := include "tombolo.roles" . | fromYamlArray }}
{{- $own := index $.Values $role }}
{{- /* What a DNS server is told alone could decide its names, and the controller would not know of it. */}}
{{- if or (eq $role "proxy") (and (eq $role "dns") (or (not $isAuto) (not (or $own.args $own.env)))) }}
- {{ $role }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if a role's ServiceAccount gets roles. It takes the root and the role. */}}
{{- define "tombolo.hasRights" -}}
{{- $root := index . 0 }}
{{- $role := index . 1 }}
{{- $keep := dig "feed" "keepRoles" "auto" $root.Values.AsMap | toString }}
{{- if or (not (has $role (include "tombolo.fedRoles" $root | fromYamlArray))) (eq $keep "true") }}
{{- true }}
{{- else if eq $keep "auto" }}
{{- $account := printf "%s-%s" (include "tombolo.name" $root) $role }}
{{- /* A lookup that finds not even this has no cluster to look at. */}}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}true{{ end }}
{{- range (lookup "v1" "Pod" $root.Release.Namespace "").items }}
{{- if and (eq (.spec.serviceAccountName | default "") $account) (dig "automountServiceAccountToken" true .spec) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}
