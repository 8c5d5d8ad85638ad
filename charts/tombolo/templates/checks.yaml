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
{{- if include "tombolo.hasPeers" . }}
{{- $service := dig "service" dict .Values.peers }}
{{- if not .Values.clusterName }}
{{- fail "peers.enabled needs clusterName, which in a fleet is the member's name on the hub" }}
{{- else if or (not .Values.controller.enabled) (include "tombolo.usesKong" .) }}
{{- fail "peers.enabled needs the built-in proxy, so it works neither with Kong nor without controller.enabled" }}
{{- else if and .Values.rbac.create (not .Values.rbac.clusterRoles) }}
{{- fail "Peers are cluster-wide, so peers.enabled needs rbac.clusterRoles" }}
{{- else if not (or (eq (dig "type" "LoadBalancer" $service) "LoadBalancer") $service.externalIPs .Values.peers.addresses) }}
{{- fail "peers.service has no load balancer, so say in peers.addresses where peers reach it" }}
{{- end }}
{{- end }}
{{- if and .Values.fleet.enabled .Values.fleet.externalDns (not .Values.dns.routeZones) }}
{{- fail "fleet.externalDns has no names to publish; set dns.routeZones" }}
{{- end }}
