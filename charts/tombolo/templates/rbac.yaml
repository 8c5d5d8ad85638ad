{{- if .Values.rbac.create }}
{{- range $role := include "tombolo.roles" . | fromYamlArray }}
{{- $account := printf "%s-%s" (include "tombolo.name" $) $role }}
{{- $rules := dict }}
{{- if include "tombolo.hasRights" (list $ $role) }}
{{- range $grant := include "tombolo.grants" (list $ $role) | fromYamlArray }}
{{- range $namespace := ternary (list "") $grant.in (has "" $grant.in) }}
{{- $_ := set $rules $namespace (concat (get $rules $namespace | default list) $grant.rules | uniq) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $namespace, $granted := $rules }}
{{- if or $namespace $.Values.rbac.clusterRoles }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- /* Releases of one name in two namespaces must not share roles. */}}
{{- $name := printf "%s:%s" $.Release.Namespace $account }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "tombolo.labels" $ | nindent 4 }}
rules:
  {{- range $granted }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: [{{ join ", " .resources | replace "*" "'*'" }}]
    {{- with .resourceNames }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "tombolo.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
