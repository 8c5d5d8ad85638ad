# What each cluster serves. Every Service leads to echo-basic.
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
    - {name: http, protocol: HTTP, port: 8080}
    - {name: https, protocol: HTTPS, port: 8443, tls: {certificateRefs: [{name: shop-tls}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web}]
  hostnames: [shop.test]
  rules:
    - backendRefs: [{name: shop, port: 80}]
    - name: admin
      matches: [{path: {value: /admin}}]
      backendRefs: [{name: shop, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: cart}
spec:
  parentRefs: [{name: web}]
  hostnames: [cart.test]
  rules: [{backendRefs: [{name: cart, port: 80}]}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: staff}
spec:
  targetRefs: [{kind: HTTPRoute, name: shop, sectionName: admin}]
  authentication: [{apiKey: {secretName: staff, header: X-Staff}}]
  rateLimits: [{requests: 1000, per: 1s, by: Identity}]
---
{apiVersion: v1, kind: Secret, metadata: {name: staff}, stringData: {ada: sesame}}
---
{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: cart}, spec: {selector: {app: cart}, ports: [{port: 80}]}}
---
{apiVersion: tombolo.dev/v1alpha1, kind: FleetService, metadata: {name: shop}, spec: {order: [west, north]}}
