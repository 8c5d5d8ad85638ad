# What Kong can express, and what it cannot.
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
    - {name: tcp, port: 9000, protocol: TCP}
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
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: refused}
spec:
  parentRefs: [{name: kong}]
  rules:
    - matches: [{path: {value: /unresolved}}]
    - matches: [{queryParams: [{name: q, value: "1"}]}]
    - matches: [{path: {value: /mirror}}]
      filters: [{type: RequestMirror, requestMirror: {backendRef: {name: web, port: 80}}}]
    - matches: [{path: {value: /lua}}]
      filters: [{type: RequestHeaderModifier, requestHeaderModifier: {add: [{name: X-A, value: "$(os.time())"}]}}]
    - matches: [{path: {value: /mixed}}]
      backendRefs: [{name: web, port: 80}, {name: plain, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: stream}
spec:
  parentRefs: [{name: kong}]
  rules: [{backendRefs: [{name: plain, port: 80}]}]
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {konghq.com/upstream-policy: by-user, konghq.com/host-header: web.test}}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: plain}
spec: {selector: {app: plain}, ports: [{port: 80}]}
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
configPatches: [{path: /redis/password, valueFrom: {secretKeyRef: {name: redis, key: password}}}]
---
apiVersion: v1
kind: Secret
metadata: {name: redis}
stringData: {password: '"not-a-real-one"'}
---
apiVersion: configuration.konghq.com/v1
kind: KongClusterPlugin
metadata: {name: metrics, labels: {global: "true"}, annotations: {kubernetes.io/ingress.class: kong}}
plugin: prometheus
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: twice, annotations: {konghq.com/plugins: "metrics, own-metrics"}}
spec:
  parentRefs: [{name: kong}]
  rules: [{matches: [{path: {value: /twice}}]}, {matches: [{path: {type: RegularExpression, value: "/a|/b"}}]}]
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: own-metrics}
plugin: prometheus
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: reordered}
spec:
  parentRefs: [{name: kong}]
  hostnames: [b.shop.test]
  rules:
    - matches: [{path: {value: /api}}]
      filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]
      backendRefs: [{name: plain, port: 80}]
    - matches: [{path: {value: /api/caf%C3%A9}}]
      filters: [{type: RequestRedirect, requestRedirect: {hostname: new.test, path: {type: ReplaceFullPath, replaceFullPath: /}}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: stream-too}
spec:
  parentRefs: [{name: kong}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
