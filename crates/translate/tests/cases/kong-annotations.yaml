# Annotations that shape or narrow a route. Plugins fail closed.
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
    - {name: http, port: 8080, protocol: HTTP}
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {konghq.com/path: /v1, konghq.com/protocol: https, konghq.com/host-header: inner.test, konghq.com/read-timeout: "250"}}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: guarded, annotations: {konghq.com/plugins: key-auth}}
spec: {selector: {app: guarded}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: a
  annotations:
    konghq.com/strip-path: "true"
    konghq.com/preserve-host: "false"
    konghq.com/protocols: https
    konghq.com/https-redirect-status-code: "301"
    konghq.com/methods: get,POST
    konghq.com/headers.X-Env: a, b
    konghq.com/snis: shop.test
spec:
  ingressClassName: tombolo
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/~/item/\d+', pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: a, annotations: {konghq.com/plugins: basic-auth}}
spec:
  parentRefs: [{name: web}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: b}
spec:
  parentRefs: [{name: web}]
  rules: [{backendRefs: [{name: guarded, port: 80}]}]
---
apiVersion: configuration.konghq.com/v1
kind: KongClusterPlugin
metadata: {name: login, labels: {global: "true"}, annotations: {kubernetes.io/ingress.class: nginx}}
plugin: jwt
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: covered
spec:
  ingressClassName: nginx
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/', pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
