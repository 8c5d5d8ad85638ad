{{/*
What a role may do, as a YAML list of rules and the namespaces that they apply in. The empty name stands for the whole
cluster. It takes the root and the role. The reads follow crates/tombolo/src/run/subscriptions.rs.

Kinds whose CRDs may be missing are granted all the same: the API server checks permission first.
*/}}
{{- define "tombolo.grants" -}}
{{- $root := index . 0 }}
{{- $role := index . 1 }}
{{- $values := $root.Values }}
{{- $cluster := list "" }}
{{- $own := list $root.Release.Namespace }}
{{- $watched := $values.watchNamespaces | default $cluster }}
{{- $watchedAndOwn := concat $watched $own }}
{{- $kong := include "tombolo.usesKong" $root }}
{{- $fed := include "tombolo.fedRoles" $root | fromYamlArray }}
{{- $routes := "httproutes, grpcroutes, tlsroutes, tcproutes, udproutes" }}

{{- if ne $role "proxy" }}
- in: {{ toJson $own }}
  rules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{{- end }}

{{- if or (has $role (list "controller" "proxy")) (and (eq $role "dns") $values.dns.routeZones) }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
    - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [list, watch]}
    - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
- in: {{ toJson $watched }}
  rules:
    - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, listenersets, {{ $routes }}], verbs: [list, watch]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
{{- end }}

{{- if has $role (list "controller" "proxy") }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [configuration.konghq.com], resources: [kongclusterplugins], verbs: [list, watch]}
- in: {{ toJson $watched }}
  rules:
    - {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants, backendtlspolicies], verbs: [list, watch]}
    - {apiGroups: [configuration.konghq.com], resources: [kongupstreampolicies, kongplugins, kongconsumers, kongconsumergroups], verbs: [list, watch]}
    - {apiGroups: [configuration.konghq.com], resources: [tcpingresses, udpingresses], verbs: [list, watch]}
    - {apiGroups: [gateway.networking.x-k8s.io], resources: [xbackendtrafficpolicies], verbs: [list, watch]}
    - {apiGroups: [incubator.ingress-controller.konghq.com], resources: [kongservicefacades], verbs: [list, watch]}
    - {apiGroups: [multicluster.x-k8s.io], resources: [serviceimports], verbs: [list, watch]}
    - {apiGroups: [tombolo.dev], resources: [fleetservices], verbs: [list, watch]}
    # Other controllers' policies, which close what they would guard.
    - apiGroups: [gateway.envoyproxy.io]
      resources: [securitypolicies, clienttrafficpolicies, envoyextensionpolicies]
      verbs: [list, watch]
    - {apiGroups: [gateway.kgateway.dev], resources: [trafficpolicies, listenerpolicies, backendconfigpolicies], verbs: [list, watch]}
    - {apiGroups: [gateway.nginx.org], resources: [accesspolicies, snippetspolicies, wafpolicies], verbs: [list, watch]}
    - apiGroups: [gateway.flomesh.io]
      resources: [accesscontrolpolicies, gatewaytlspolicies, upstreamtlspolicies, routerulefilterpolicies]
      verbs: [list, watch]
    - {apiGroups: [extension.gateway.flomesh.io], resources: [listenerfilters], verbs: [list, watch]}
- in: {{ toJson $watchedAndOwn }}
  rules:
    - {apiGroups: [""], resources: [services, configmaps], verbs: [list, watch]}
    - {apiGroups: [tombolo.dev], resources: [trafficpolicies], verbs: [list, watch]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
# An IngressClass's policies lie in our own namespace, and so do their Secrets. Kong runs no such policy.
- in: {{ toJson ($values.secretNamespaces | default (ternary $watchedAndOwn $watched (empty $kong))) }}
  rules:
    - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
{{- if and $values.publishService $values.watchNamespaces }}
- in: [{{ dir $values.publishService | quote }}]
  rules:
    - {apiGroups: [""], resources: [services], verbs: [list, watch]}
{{- end }}
{{- if $values.watchNamespaces }}
{{- $nginx := $values.nginx | default dict }}
{{- range compact (list $nginx.configMap $nginx.tcpServices $nginx.udpServices) }}
- in: [{{ dir . | quote }}]
  rules:
    - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
    {{- if and (eq $role "controller") (not $values.rbac.clusterRoles) }}
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
    {{- end }}
{{- end }}
{{- with $nginx.defaultBackend }}
- in: [{{ dir . | quote }}]
  rules:
    - {apiGroups: [""], resources: [services], verbs: [list, watch]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- end }}
{{- $class := $values.ingressClass }}
{{- if and $class.defaultCertificate (not $values.secretNamespaces) (not (and $class.create $values.rbac.clusterRoles)) }}
- in: [{{ dir $class.defaultCertificate | quote }}]
  rules:
    - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- end }}

{{- if eq $role "controller" }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status], verbs: [patch]}
# Events about classes lie in the namespace `default`, which may not be watched.
- in: {{ toJson (ternary $cluster $watchedAndOwn $values.rbac.clusterRoles) }}
  rules:
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
- in: {{ toJson $watched }}
  rules:
    - apiGroups: [gateway.networking.k8s.io]
      resources: [gateways/status, listenersets/status, backendtlspolicies/status, {{ replace "routes" "routes/status" $routes }}]
      verbs: [patch]
    - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
    - {apiGroups: [configuration.konghq.com], resources: [kongupstreampolicies/status], verbs: [patch]}
    - {apiGroups: [gateway.networking.x-k8s.io], resources: [xbackendtrafficpolicies/status], verbs: [patch]}
    - {apiGroups: [incubator.ingress-controller.konghq.com], resources: [kongservicefacades/status], verbs: [patch]}
    - {apiGroups: [tombolo.dev], resources: [fleetservices/status], verbs: [patch]}
- in: {{ toJson $watchedAndOwn }}
  rules:
    - {apiGroups: [tombolo.dev], resources: [trafficpolicies/status], verbs: [patch]}
- in: {{ toJson $own }}
  rules:
    - {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}
{{- if $kong }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [configuration.konghq.com], resources: [konglicenses, kongvaults], verbs: [list, watch]}
- in: {{ toJson $watched }}
  rules:
    - {apiGroups: [configuration.konghq.com], resources: [kongcustomentities], verbs: [list, watch]}
{{- if and $values.kong.adminService $values.watchNamespaces }}
- in: [{{ dir $values.kong.adminService | quote }}]
  rules:
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- end }}
{{- else if not $values.publishService }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- in: {{ toJson $own }}
  rules:
    - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- in: {{ toJson $watchedAndOwn }}
  rules:
    - {apiGroups: [""], resources: [services], verbs: [get, create, patch, delete]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, create, patch, delete]}
{{- if include "tombolo.isOpenShift" $root }}
    # OpenShift asks for this where a slice has pods' addresses.
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create]}
{{- end }}
{{- end }}
{{- end }}

{{- if and (include "tombolo.hasPeers" $root) (has $role (list "controller" "proxy")) }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [tombolo.dev], resources: [peers], verbs: [get, list, watch]}
    {{- if eq $role "controller" }}
    # It may publish its own cluster, but not make that trust another.
    - {apiGroups: [tombolo.dev], resources: [peers], resourceNames: [{{ quote $values.clusterName }}], verbs: [create, patch]}
    - {apiGroups: [tombolo.dev], resources: [peers/status], verbs: [patch]}
    {{- end }}
- in: {{ toJson $own }}
  rules:
    - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
    {{- if eq $role "controller" }}
    # A TLS Secret must have its keys from the start, and Helm would reset them on each upgrade. So the controller makes it.
    - {apiGroups: [""], resources: [secrets], verbs: [create]}
    - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "tombolo.name" $root }}-peers], verbs: [get, update, patch]}
    {{- end }}
{{- end }}

{{- if and (eq $role "controller") $fed }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- in: {{ toJson $own }}
  rules:
    - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "tombolo.name" $root }}-feed], verbs: [get, update]}
{{- if and (has "dns" $fed) $values.watchNamespaces }}
- in: {{ toJson $values.dns.namespaces }}
  rules:
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- end }}
{{- end }}

{{- if eq $role "dns" }}
- in: {{ toJson (ternary $cluster $values.dns.namespaces (empty $values.watchNamespaces)) }}
  rules:
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- if $values.dns.routeZones }}
- in: {{ toJson $watched }}
  rules:
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- end }}
{{- if has "clusterset.local" $values.dns.zones }}
- in: {{ toJson $watched }}
  rules:
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
    - {apiGroups: [multicluster.x-k8s.io], resources: [serviceimports], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- if eq $role "fleet" }}
- in: {{ toJson $cluster }}
  rules:
    - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
    - {apiGroups: [""], resources: [namespaces], verbs: [get]}
    - {apiGroups: [cluster.eks.amazonaws.com], resources: [ekss], verbs: [get, list, watch]}
    - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get, list, watch]}
    # These two are for blockOwnerDeletion.
    - {apiGroups: [cluster.eks.amazonaws.com], resources: [ekss/finalizers], verbs: [update]}
    - {apiGroups: [cluster.x-k8s.io], resources: [clusters/finalizers], verbs: [update]}
    - {apiGroups: [components.eks.amazonaws.com], resources: ["*"], verbs: [list, watch, patch]}
    - {apiGroups: [connectivity.tanzu.vmware.com], resources: [gatewaydns], verbs: [list, watch]}
    - {apiGroups: [connectivity.tanzu.vmware.com], resources: [gatewaydns/status], verbs: [patch]}
    - {apiGroups: [tombolo.dev], resources: [fleetmembers, placementrevisions], verbs: [get, list, watch, create, patch, delete]}
    - {apiGroups: [tombolo.dev], resources: [placements], verbs: [list, watch, patch]}
    - {apiGroups: [tombolo.dev], resources: [placements/status], verbs: [patch]}
    - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
    {{- if $values.fleet.externalDns }}
    - {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints], verbs: [get, list, watch, create, patch, delete]}
    {{- end }}
{{- end }}
{{- end }}
