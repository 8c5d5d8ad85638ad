# Routes, filters, an upstream policy and plugins, for Kong.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: kong}
spec: {controllerName: konghq.com/kic-gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: kong}
spec:
  gatewayClassName: kong
  listeners:
    - {name: http, port: 80, protocol: HTTP, hostname: "*.shop.test"}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: served, annotations: {konghq.com/plugins: limit}}
spec:
  parentRefs: [{name: kong}]
  hostnames: [a.shop.test, elsewhere.test]
  rules:
    - matches: [{path: {type: Exact, value: /a.b}, method: GET, headers: [{name: X-Env, value: test}]}]
      filters:
        - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-A, value: a}], remove: [X-B]}}
        - {type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplaceFullPath, replaceFullPath: /b}}}
        - {type: CORS, cors: {allowOrigins: ["https://*.shop.test"], allowMethods: ["*"]}}
      timeouts: {backendRequest: 5s}
      backendRefs: [{name: web, port: 80, weight: 200000}]
    - matches: [{path: {value: /old}}]
      filters: [{type: RequestRedirect, requestRedirect: {hostname: new.test, statusCode: 301}}]
    - matches: [{path: {value: /secure}}]
      filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {konghq.com/upstream-policy: by-user, konghq.com/host-header: web.test}}
spec: {ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{port: 8080}]
endpoints: [{addresses: [10.0.0.1]}, {addresses: [10.0.0.2]}]
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: by-user}
spec: {algorithm: consistent-hashing, hashOn: {queryArg: user}, hashOnFallback: {cookie: user, cookiePath: /shop}}
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: limit}
plugin: rate-limiting
config: {minute: 5}
---
apiVersion: configuration.konghq.com/v1
kind: KongClusterPlugin
metadata: {name: metrics, labels: {global: "true"}, annotations: {kubernetes.io/ingress.class: kong}}
plugin: prometheus
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {konghq.com/strip-path: "true"}}
spec:
  ingressClassName: kong
  rules:
    - host: ingress.test
      http: {paths: [{path: /a, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
