# Policies of every level add up, from the least specific. One that reaches a rule twice counts once.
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
metadata: {name: layered}
spec:
  parentRefs: [{name: edge}]
  rules:
    - {name: admin, backendRefs: [{name: web, port: 80}]}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: a-rule}
spec:
  targetRefs: [{kind: HTTPRoute, name: layered, sectionName: admin}]
  forwardPath: AsSent
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: b-route}
spec:
  targetRefs: [{kind: HTTPRoute, name: layered}, {kind: Gateway, name: edge}]
  maxBodyBytes: 100
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: c-listener}
spec:
  targetRefs: [{kind: Gateway, name: edge, sectionName: outside}]
  sources: {deny: [192.0.2.1]}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: d-older}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  compression: {minBytes: 1}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: e-newer}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  compression: {minBytes: 2}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: classic}
spec: {ingressClassName: tombolo, defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: class}
spec:
  targetRefs: [{kind: IngressClass, name: tombolo}]
  rateLimits: [{requests: 5, per: 1s}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: tenant, namespace: other}
spec:
  targetRefs: [{kind: IngressClass, name: tombolo}]
  sources: {allow: []}
