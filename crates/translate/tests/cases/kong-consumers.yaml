# A consumer's plugin holds everywhere, unless a route names it too.
{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: tombolo}, spec: {controllerName: tombolo.dev/gateway}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: outside, port: 8001, protocol: HTTP}
    - {name: inside, port: 8002, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: keyed, annotations: {konghq.com/plugins: "keys, here"}}
spec:
  parentRefs: [{name: edge}]
  rules:
    - {backendRefs: [{name: web, port: 80}]}
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata: {name: gold, annotations: {kubernetes.io/ingress.class: tombolo, konghq.com/plugins: "generous, here"}}
username: gold
credentials: [gold-key, gold-group]
consumerGroups: [paying]
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata: {name: broken, annotations: {kubernetes.io/ingress.class: tombolo}}
username: broken
credentials: [unlabelled]
---
{apiVersion: configuration.konghq.com/v1beta1, kind: KongConsumerGroup, metadata: {name: paying, annotations: {kubernetes.io/ingress.class: tombolo}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: gold-key, labels: {konghq.com/credential: key-auth}}, stringData: {key: k1, other: x}}
---
{apiVersion: v1, kind: Secret, metadata: {name: gold-group}, stringData: {kongCredType: acl, group: staff}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unlabelled}, stringData: {key: k2}}
---
{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: keys}, plugin: key-auth}
---
{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: generous}, plugin: rate-limiting, config: {minute: 100, policy: redis}}
---
{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: here}, plugin: request-size-limiting}
