# What the proxy serves while it is profiled. `mod.rs` fills in the words in capitals.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: site}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: http, protocol: HTTP, port: $HTTP_PORT}
    - {name: https, protocol: HTTPS, port: $HTTPS_PORT, tls: {certificateRefs: [{name: site}]}}
    - {name: tcp, protocol: TCP, port: $TCP_PORT}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: site}]
  hostnames: [shop.training.test]
  rules:
    - backendRefs: [{name: app, port: 80}]
    - matches: [{path: {value: /edited}, method: GET}]
      timeouts: {request: 30s}
      filters:
        - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-team, value: shop}]}}
        - {type: ResponseHeaderModifier, responseHeaderModifier: {add: [{name: x-frame-options, value: DENY}]}}
      backendRefs: [{name: app, port: 80, weight: 9}, {name: app, port: 80, weight: 1}]
    # The proxy is its own HTTP/2 backend.
    - matches: [{path: {value: /http2}}]
      filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]
      backendRefs: [{name: app, port: 82}]
    - matches: [{path: {value: /far}}]
      backendRefs: [{name: far, port: 80}]
    - name: guarded
      matches: [{path: {value: /guarded}}]
      backendRefs: [{name: app, port: 80}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: site}
spec:
  targetRefs: [{kind: HTTPRoute, name: site, sectionName: guarded}]
  sources: {allow: [127.0.0.0/8]}
  authentication: [{basic: {secretName: staff}}]
  rateLimits: [{requests: 1000000, per: 1s, by: Address}]
  compression: {}
---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TCPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: site, sectionName: tcp}]
  rules: [{backendRefs: [{name: app, port: 80}]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /$1
    nginx.ingress.kubernetes.io/proxy-read-timeout: "60"
spec:
  ingressClassName: tombolo
  rules:
    - host: shop.training.test
      http:
        paths:
          - path: /api/(.*)
            pathType: ImplementationSpecific
            backend: {service: {name: app, port: {number: 80}}}
---
apiVersion: v1
kind: Secret
metadata: {name: site}
type: kubernetes.io/tls
stringData: {tls.crt: $CERTIFICATE, tls.key: $KEY}
---
apiVersion: v1
kind: Secret
metadata: {name: staff}
# The password is `secret`.
stringData: {auth: "staff:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {ports: [{name: http, port: 80}, {name: h2c, port: 82, appProtocol: kubernetes.io/h2c}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: app, labels: {kubernetes.io/service-name: app}}
addressType: IPv4
ports: [{name: http, port: $BACKEND_PORT}, {name: h2c, port: $HTTP_PORT}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: v1
kind: Service
metadata: {name: far}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: far, labels: {kubernetes.io/service-name: far}}
addressType: IPv4
ports: [{name: http, port: $BACKEND_PORT}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: tombolo.dev/v1alpha1
kind: FleetService
metadata: {name: far}
spec: {weights: {west: 1}}
---
apiVersion: tombolo.dev/v1alpha1
kind: Peer
metadata: {name: east}
spec: {addresses: ["127.0.0.1:$PEER_PORT"], caBundle: $CERTIFICATE}
---
apiVersion: tombolo.dev/v1alpha1
kind: Peer
metadata: {name: west}
spec: {addresses: ["127.0.0.2:$PEER_PORT"], caBundle: $CERTIFICATE}
