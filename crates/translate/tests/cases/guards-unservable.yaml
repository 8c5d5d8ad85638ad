# A guarded rule that cannot be served as written keeps its paths from the open route beside it.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec: {gatewayClassName: tombolo, listeners: [{name: http, port: 80, protocol: HTTP}]}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
apiVersion: v1
kind: Service
metadata: {name: locked, annotations: {konghq.com/plugins: keys}}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: some-rules}
spec:
  parentRefs: [{name: web}]
  rules:
    - matches:
        - path: {type: RegularExpression, value: "^/admin(?!/public).*"}
        - path: {value: /staff}
          headers: [{name: x-role, type: RegularExpression, value: "(?!guest)"}]
        - path: {value: /ops}
          headers: [{name: x-role, value: ops}]
      filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: Login, name: staff}}]
    - matches: [{path: {type: RegularExpression, value: "/open(?!x)"}}]
      backendRefs: [{name: web, port: 80}]
    - backendRefs: [{name: web, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: every-rule}
spec:
  parentRefs: [{name: web}]
  rules:
    - matches: [{path: {type: RegularExpression, value: "/a(?!x)|/b"}}]
      backendRefs: [{name: locked, port: 80}]
