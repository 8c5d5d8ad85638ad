# Other controllers' policies close what they guard, and nothing else.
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
    - {name: staff, port: 81, protocol: HTTP}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web}]
  rules:
    - {name: admin, matches: [{path: {type: PathPrefix, value: "/admin"}}], backendRefs: [{name: web, port: 80}]}
    - {name: rest, matches: [{path: {type: PathPrefix, value: "/"}}], backendRefs: [{name: web, port: 80}]}
---
# One rule.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {name: login}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: admin}]
  basicAuth: {users: {name: users}}
---
# It guards nothing.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {name: cors}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  cors: {allowOrigins: ["*"]}
---
# No grant lets it reach across.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {name: stranger, namespace: other}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, namespace: default}]
  jwt: {}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: reports, labels: {audience: staff}}
spec:
  parentRefs: [{name: web}]
  rules:
    - {matches: [{path: {type: PathPrefix, value: "/reports"}}], backendRefs: [{name: web, port: 80}]}
---
# By labels.
apiVersion: gateway.kgateway.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: staff}
spec:
  targetSelectors: [{group: gateway.networking.k8s.io, kind: HTTPRoute, matchLabels: {audience: staff}}]
  extAuth: {}
---
# One listener.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata: {name: badges}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: web, sectionName: staff}]
  tls: {clientValidation: {}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: ledger}
spec:
  parentRefs: [{name: web}]
  rules:
    - {matches: [{path: {type: PathPrefix, value: "/ledger"}}], backendRefs: [{name: ledger, port: 80}]}
---
{apiVersion: v1, kind: Service, metadata: {name: ledger}, spec: {ports: [{port: 80}]}}
---
# A backend that was meant to be verified.
apiVersion: gateway.kgateway.dev/v1alpha1
kind: BackendConfigPolicy
metadata: {name: verified}
spec:
  targetRefs: [{group: "", kind: Service, name: ledger}]
  tls: {sni: ledger.test}
