# A more specific hostname comes first, so its pattern reaches the guarded Service.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: admin}
spec:
  parentRefs: [{name: web}]
  hostnames: ["*.shop.test"]
  rules:
    - {matches: [{path: {type: PathPrefix, value: "/admin"}}], backendRefs: [{name: web, port: 80}]}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {name: login}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: admin}]
  basicAuth: {users: {name: users}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: everything}
spec:
  parentRefs: [{name: web}]
  hostnames: [www.shop.test]
  rules:
    - {matches: [{path: {type: RegularExpression, value: "/.*"}}], backendRefs: [{name: web, port: 80}]}
---
# On the same hostname a pattern yields to the guard, so there is nothing to report.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: fallback}
spec:
  parentRefs: [{name: web}]
  hostnames: ["*.shop.test"]
  rules:
    - {matches: [{path: {type: RegularExpression, value: "/.*"}}], backendRefs: [{name: web, port: 80}]}
---
# No path under /admin can match this.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: words}
spec:
  parentRefs: [{name: web}]
  hostnames: [api.shop.test]
  rules:
    - {matches: [{path: {type: RegularExpression, value: "/[a-z]{1,4}(/.*)?"}}], backendRefs: [{name: web, port: 80}]}
