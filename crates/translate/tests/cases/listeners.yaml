# Conflicts within a Gateway, with its ListenerSets, and between Gateways.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec:
  controllerName: tombolo.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  gatewayClassName: tombolo
  allowedListeners: {namespaces: {from: Same}}
  listeners:
    - {name: http, port: 80, protocol: HTTP, hostname: a.test}
    - {name: clash-http, port: 81, protocol: HTTP}
    - {name: clash-tcp, port: 81, protocol: TCP}
    - {name: udp, port: 81, protocol: UDP}
    - {name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: cert}]}}
    - {name: quic, port: 444, protocol: example.com/quic}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: more}
spec:
  parentRef: {name: web}
  listeners:
    - {name: same, port: 80, protocol: HTTP, hostname: a.test}
    - {name: raw, port: 80, protocol: TCP}
    - {name: other, port: 80, protocol: HTTP, hostname: b.apps.test}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: foreign, namespace: shop}
spec:
  parentRef: {name: web, namespace: default}
  listeners: [{name: http, port: 90, protocol: HTTP}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: newer, creationTimestamp: "2026-01-02T00:00:00Z"}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: apart, creationTimestamp: "2026-01-03T00:00:00Z"}
spec:
  gatewayClassName: tombolo
  addresses: [{value: 127.0.0.2}]
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: outside}
spec:
  gatewayClassName: tombolo
  addresses: [{value: 192.0.2.1}]
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: a}
spec:
  parentRefs: [{name: more, kind: ListenerSet, sectionName: other}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata: {name: a}
spec:
  parentRefs: [{name: web}]
  rules: [{backendRefs: [{name: web, port: 81}]}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 81, protocol: UDP}]}
