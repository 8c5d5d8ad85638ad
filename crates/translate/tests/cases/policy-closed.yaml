# A policy that cannot be read, or that names no section of its target, closes all of that target.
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
metadata: {name: misspelt}
spec:
  parentRefs: [{name: edge}]
  rules:
    - {backendRefs: [{name: web, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: stray}
spec:
  parentRefs: [{name: edge}]
  rules:
    - {name: admin, backendRefs: [{name: web, port: 80}]}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: misspelt}
spec:
  targetRefs: [{kind: HTTPRoute, name: misspelt}]
  authentcation: [{basic: {secretName: users}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: stray}
spec:
  targetRefs: [{kind: HTTPRoute, name: stray, sectionName: admn}]
  sources: {allow: [10.0.0.0/8]}
