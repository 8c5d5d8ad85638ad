# The experimental channel: retries, sessions and external authorisation.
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
metadata: {name: experimental}
spec:
  parentRefs: [{name: edge}]
  rules:
    - {matches: [{path: {value: /a/b}}, {path: {type: RegularExpression, value: '/a/c.*'}}], retry: {codes: [503]}, sessionPersistence: {}, backendRefs: [{name: web, port: 80}]}
    - {filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: web, port: 80}, http: {allowedResponseHeaders: [X-User, Host]}}}], backendRefs: [{name: web, port: 80}]}
    - {filters: [{type: ExternalAuth, externalAuth: {protocol: GRPC, backendRef: {name: absent, port: 80}, grpc: {}}}], backendRefs: [{name: web, port: 80}]}
---
apiVersion: gateway.networking.x-k8s.io/v1alpha1
kind: XBackendTrafficPolicy
metadata: {name: first}
spec: {targetRefs: [{group: '', kind: Service, name: web}], retryConstraint: {budget: {percent: 5}}}
---
apiVersion: gateway.networking.x-k8s.io/v1alpha1
kind: XBackendTrafficPolicy
metadata: {name: second}
spec: {targetRefs: [{group: '', kind: Service, name: web}], retryConstraint: {budget: {percent: 5}}}
