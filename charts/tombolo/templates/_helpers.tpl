{{/* The start of every object's name. */}}
{{- define "tombolo.name" -}}
{{ ternary .Release.Name (printf "%s-tombolo" .Release.Name) (contains "tombolo" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "tombolo.selector" -}}
app.kubernetes.io/name: tombolo
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tombolo.labels" -}}
{{ include "tombolo.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Not empty if Kong is the data plane. */}}
{{- define "tombolo.usesKong" -}}
{{ if or .Values.kong.adminService .Values.kong.adminUrls }}true{{ end }}
{{- end }}

{{/* Not empty if the GatewayClass is part of the release. */}}
{{- define "tombolo.hasGatewayClass" -}}
{{- $create := toString .Values.gatewayClass.create }}
{{- $possible := and .Values.rbac.clusterRoles (.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass") }}
{{- if and .Values.controller.enabled (or (eq $create "true") (and (eq $create "auto") $possible)) }}true{{ end }}
{{- end }}

{{/* Not empty on OpenShift. Here and below, `dig` has the default for an upgrade with --reuse-values. */}}
{{- define "tombolo.isOpenShift" -}}
{{- $value := dig "openShift" "auto" .Values.AsMap | toString }}
{{- if or (eq $value "true") (and (eq $value "auto") (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}true{{ end }}
{{- end }}

{{/* Not empty if the gateway has peers. */}}
{{- define "tombolo.hasPeers" -}}
{{ if dig "peers" "enabled" false .Values.AsMap }}true{{ end }}
{{- end }}

{{/* The fields of a Service's spec that its settings give. It takes those settings. */}}
{{- define "tombolo.serviceSettings" -}}
{{ merge (omit . "annotations" "nodePort") (dict "type" "LoadBalancer") | toYaml }}
{{- end }}

{{/* A class's ConfigMap of Service settings, if it has one. It takes the root and the class's values. */}}
{{- define "tombolo.parameters" -}}
{{- $root := index . 0 }}
{{- (index . 1).parameters | default (ternary "" (printf "%s-service" (include "tombolo.name" $root)) (empty $root.Values.service)) }}
{{- end }}

{{/* The roles that run, as a YAML list. */}}
{{- define "tombolo.roles" -}}
{{- if .Values.controller.enabled }}
- controller
{{- if not (include "tombolo.usesKong" .) }}
- proxy
{{- end }}
{{- end }}
{{- if .Values.dns.enabled }}
- dns
{{- end }}
{{- if .Values.fleet.enabled }}
- fleet
{{- end }}
{{- end }}

{{/* A role's flags, as a YAML list. It takes the root and the role. */}}
{{- define "tombolo.args" -}}
{{- $root := index . 0 }}
{{- $role := index . 1 }}
{{- $values := $root.Values }}
{{- $flags := dict "probe-listen" ":9901" }}
{{- if ne $role "fleet" }}
{{- $_ := set $flags "controller-name" $values.controllerNames }}
{{- $_ := set $flags "ingress-class" $values.ingressClass.name }}
{{- $class := $values.ingressClass }}
{{- $aliases := list }}
{{- range $class.aliases }}
{{- $aliases = append $aliases (printf "%s=%s" . $class.name) }}
{{- end }}
{{- $_ := set $flags "ingress-class-alias" $aliases }}
{{- $_ := set $flags "share-ingress-class" (and $class.shared $class.name) }}
{{- /* An IngressClass of the chart's says these two itself. */}}
{{- if not (and $class.create $values.rbac.clusterRoles) }}
{{- $_ := set $flags "default-ingress-class" (and $class.default $class.name) }}
{{- $_ := set $flags "default-certificate" (and (ne $role "dns") $class.defaultCertificate) }}
{{- end }}
{{- $_ := set $flags "watch-namespaces" $values.watchNamespaces }}
{{- end }}
{{- if has $role (list "controller" "proxy") }}
{{- $_ := set $flags "secret-namespaces" $values.secretNamespaces }}
{{- $_ := set $flags "publish-service" $values.publishService }}
{{- $_ := set $flags "allow-callout" (dig "policy" "allowCallouts" list $values.AsMap) }}
{{- $nginx := $values.nginx | default dict }}
{{- $isTakeover := or $nginx.configMap $nginx.tcpServices $nginx.udpServices $nginx.defaultBackend }}
{{- $_ := set $flags "nginx-class" ($nginx.classes | default (and $isTakeover $values.ingressClass.name)) }}
{{- $_ := set $flags "nginx-configmap" $nginx.configMap }}
{{- $_ := set $flags "nginx-tcp-services" $nginx.tcpServices }}
{{- $_ := set $flags "nginx-udp-services" $nginx.udpServices }}
{{- $_ := set $flags "nginx-default-backend" $nginx.defaultBackend }}
{{- $_ := set $flags "nginx-ignore-key" $nginx.ignoreKeys }}
{{- $_ := set $flags "ignore-kinds" (and (not $values.rbac.clusterRoles) "KongClusterPlugin") }}
{{- else }}
{{- $_ := set $flags "dns-namespace" $values.dns.namespaces }}
{{- $_ := set $flags "dns-route-zone" $values.dns.routeZones }}
{{- end }}
{{- if has $role (list "proxy" "dns") }}
{{- $_ := set $flags "shutdown-delay" (printf "%ds" (int $values.shutdown.delaySeconds)) }}
{{- $_ := set $flags "drain-timeout" (printf "%ds" (int $values.shutdown.drainSeconds)) }}
{{- end }}
{{- if eq $role "controller" }}
{{- $_ := set $flags "proxy-selector" (printf "app.kubernetes.io/name=tombolo,app.kubernetes.io/instance=%s,app.kubernetes.io/component=proxy" $root.Release.Name) }}
{{- $_ := set $flags "kong-admin-service" $values.kong.adminService }}
{{- $_ := set $flags "kong-admin-url" $values.kong.adminUrls }}
{{- $_ := set $flags "kong-admin-token-file" (and $values.kong.tokenSecret "/etc/tombolo/kong/token") }}
{{- else if eq $role "dns" }}
{{- $_ := set $flags "dns-zone" $values.dns.zones }}
{{- $_ := set $flags "dns-name-server" $values.dns.nameServers }}
{{- else if eq $role "fleet" }}
{{- $_ := set $flags "fleet-allow-role" $values.fleet.allowRoles }}
{{- end }}
{{- $fed := include "tombolo.fedRoles" $root | fromYamlArray }}
{{- $name := include "tombolo.name" $root }}
{{- if and (include "tombolo.hasPeers" $root) (has $role (list "controller" "proxy")) }}
{{- $peers := printf "%s/%s-peers" $root.Release.Namespace $name }}
{{- $_ := set $flags "cluster-name" $values.clusterName }}
{{- $_ := set $flags "peer-secret" $peers }}
{{- $_ := set $flags "dns-route-zone" $values.dns.routeZones }}
{{- if eq $role "proxy" }}
{{- $_ := set $flags "peer-listen" ":9903" }}
{{- else if $values.peers.addresses }}
{{- $_ := set $flags "peer-address" $values.peers.addresses }}
{{- else }}
{{- $_ := set $flags "peer-service" $peers }}
{{- end }}
{{- end }}
{{- if has $role $fed }}
{{- $_ := set $flags "feed" (printf "https://%s-feed.%s.svc:9902" $name $root.Release.Namespace) }}
{{- $_ := set $flags "feed-copy" "/var/run/tombolo/copy/feed" }}
{{- else if and (eq $role "controller") $fed }}
{{- $allowed := list }}
{{- range $fed }}
{{- $allowed = append $allowed (printf "%s=%s/%s-%s" . $root.Release.Namespace $name .) }}
{{- end }}
{{- $_ := set $flags "feed-allow" $allowed }}
{{- $_ := set $flags "feed-listen" ":9902" }}
{{- $_ := set $flags "feed-secret" (printf "%s-feed" $name) }}
{{- if has "dns" $fed }}
{{- $_ := set $flags "dns-zone" $values.dns.zones }}
{{- $_ := set $flags "dns-namespace" $values.dns.namespaces }}
{{- $_ := set $flags "dns-route-zone" $values.dns.routeZones }}
{{- end }}
{{- end }}
{{- $args := list "run" (printf "--roles=%s" $role) }}
{{- range $flag, $value := $flags }}
{{- if $value }}
{{- $args = append $args (printf "--%s=%s" $flag (join "," $value)) }}
{{- end }}
{{- end }}
{{- if and (eq $role "fleet") $values.fleet.externalDns }}
{{- $args = append $args "--fleet-external-dns" }}
{{- end }}
{{- concat $args $values.args (index $values $role).args | toYaml }}
{{- end }}
