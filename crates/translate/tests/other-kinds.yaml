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
