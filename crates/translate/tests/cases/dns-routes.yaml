# Hostnames in a route zone resolve to the Gateway with the oldest claim, unless a slice covers them.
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
  addresses: [{value: 127.0.0.2}]
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: apart}
spec:
  gatewayClassName: tombolo
  addresses: [{value: 127.0.0.3}]
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: a, creationTimestamp: "2026-01-02T00:00:00Z"}
spec:
  parentRefs: [{name: web}]
  hostnames: [both.apps.test, a.apps.test, exact.apps.test, x.covered.apps.test, elsewhere.test]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: b, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  parentRefs: [{name: apart}]
  hostnames: [both.apps.test]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: a, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "exact.apps.test"}}
addressType: IPv4
endpoints:
  - {addresses: [10.0.0.1]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: b, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "*.covered.apps.test"}}
addressType: IPv4
endpoints:
  - {addresses: [10.0.0.2]}
