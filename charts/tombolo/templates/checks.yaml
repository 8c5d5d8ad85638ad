{{- /* Combinations of values that the schema cannot explain. */}}
{{- if and .Values.fleet.enabled .Values.controller.enabled (not .Values.secretNamespaces) }}
{{- fail "with fleet.enabled, the proxy and the controller could read members' kubeconfigs, since RBAC cannot filter Secrets by type. Set secretNamespaces to the namespaces that hold certificates and no kubeconfig, or set controller.enabled=false" }}
{{- end }}
{{- if and .Values.rbac.create (not .Values.rbac.clusterRoles) }}
{{- if .Values.fleet.enabled }}
{{- fail "the fleet reads all namespaces, so it needs rbac.clusterRoles" }}
{{- else if not .Values.watchNamespaces }}
{{- fail "rbac.clusterRoles=false needs watchNamespaces" }}
{{- end }}
{{- end }}
{{- if and .Values.service (not (include "tombolo.hasGatewayClass" .)) (not (and .Values.ingressClass.create .Values.rbac.clusterRoles)) }}
{{- fail "service has no effect, as the chart makes no class. Name a ConfigMap of Service settings in your own class" }}
{{- end }}
