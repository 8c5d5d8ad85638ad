# For the property tests: the kinds that no golden case has, and rivals to objects that they do have.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: streams}
spec:
  gatewayClassName: tombolo
  infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: parameters}}
  listeners: [{name: tls, port: 8443, protocol: TLS, tls: {mode: Passthrough}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: a}
spec:
  parentRefs: [{name: streams}]
  hostnames: [tls.apps.test]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: parameters}, data: {serviceType: NodePort}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: parameters}, data: {misspelt: "true"}}
---
{apiVersion: configuration.konghq.com/v1, kind: KongConsumer, metadata: {name: a, annotations: {kubernetes.io/ingress.class: tombolo}}}
---
{apiVersion: configuration.konghq.com/v1beta1, kind: KongConsumerGroup, metadata: {name: a, annotations: {kubernetes.io/ingress.class: nginx}}}
---
{apiVersion: configuration.konghq.com/v1alpha1, kind: KongCustomEntity, metadata: {name: a}, spec: {controllerName: tombolo}}
---
{apiVersion: configuration.konghq.com/v1alpha1, kind: KongLicense, metadata: {name: a}}
---
{apiVersion: configuration.konghq.com/v1alpha1, kind: KongVault, metadata: {name: a, annotations: {kubernetes.io/ingress.class: tombolo}}}
---
{apiVersion: configuration.konghq.com/v1beta1, kind: TCPIngress, metadata: {name: a}}
---
{apiVersion: configuration.konghq.com/v1beta1, kind: UDPIngress, metadata: {name: a, annotations: {kubernetes.io/ingress.class: tombolo}}}
---
{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: EnvoyExtensionPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: HTTPRoute, name: reports}]}}
---
{apiVersion: gateway.kgateway.dev/v1alpha1, kind: ListenerPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: Gateway, name: web}]}}
---
{apiVersion: gateway.nginx.org/v1alpha1, kind: AccessPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: HTTPRoute, name: reports}]}}
---
{apiVersion: gateway.nginx.org/v1alpha1, kind: SnippetsPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: HTTPRoute, name: reports}]}}
---
{apiVersion: gateway.nginx.org/v1alpha1, kind: WAFPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: HTTPRoute, name: reports}]}}
---
{apiVersion: gateway.flomesh.io/v1alpha1, kind: AccessControlPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: HTTPRoute, name: reports}]}}
---
{apiVersion: gateway.flomesh.io/v1alpha1, kind: GatewayTLSPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: Gateway, name: streams}]}}
---
{apiVersion: gateway.flomesh.io/v1alpha1, kind: UpstreamTLSPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: Service, name: ledger}]}}
---
{apiVersion: gateway.flomesh.io/v1alpha2, kind: RouteRuleFilterPolicy, metadata: {name: a}, spec: {targetRefs: [{kind: HTTPRoute, name: reports}]}}
---
{apiVersion: extension.gateway.flomesh.io/v1alpha1, kind: ListenerFilter, metadata: {name: a}, spec: {targetRefs: [{kind: Gateway, name: streams}]}}
