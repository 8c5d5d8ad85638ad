# Matches and filters. A rule that cannot be matched is dropped; one that cannot be applied fails its requests.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec:
  controllerName: tombolo.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: a}
spec:
  parentRefs: [{name: web}]
  rules:
    - matches:
        - path: {type: Exact, value: /a}
          method: GET
          headers: [{name: X-Env, value: one}, {name: x-env, value: two}]
          queryParams: [{name: q, type: RegularExpression, value: "[0-9]+"}]
      filters:
        - {type: RequestMirror, requestMirror: {backendRef: {name: web, port: 80}, percent: 5}}
        - {type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /b}}}
      timeouts: {request: 1m30s}
      backendRefs: [{name: web, port: 80}]
    - matches: [{path: {type: RegularExpression, value: "/(open"}}]
    - matches: [{path: {value: /admin}}]
      filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: staff}}]
    - filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-A, value: "a\r\nX-B: b"}]}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: b}
spec:
  parentRefs: [{name: web}]
  rules:
    - matches: [{method: {service: shop.Cart, method: Add}}, {method: {service: shop.Cart}}, {method: {method: Ping}}]
      backendRefs: [{name: web, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: nothing-left}
spec:
  parentRefs: [{name: web}]
  rules: [{matches: [{path: {type: RegularExpression, value: "*"}}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: misspelt}
spec:
  parentRefs: [{name: web}]
  hostname: [a.test]
