# The oldest accepted class of a controller name is active, and only its Gateways are served.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo, creationTimestamp: "2026-01-03T00:00:00Z"}
spec:
  controllerName: tombolo.dev/gateway
---
# As old, but later by name.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: unborn, creationTimestamp: "2026-01-03T00:00:00Z"}
spec:
  controllerName: tombolo.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: deleted, creationTimestamp: "2026-01-01T00:00:00Z", deletionTimestamp: "2026-02-01T00:00:00Z"}
spec:
  controllerName: tombolo.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: broken, creationTimestamp: "2026-01-02T00:00:00Z"}
spec:
  controllerName: tombolo.dev/gateway
  parametersRef: {group: example.com, kind: Settings, name: x}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: foreign, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  controllerName: example.com/other
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: idle}
spec:
  gatewayClassName: unborn
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: theirs}
spec:
  gatewayClassName: foreign
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: lost}
spec:
  gatewayClassName: tombol
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: a}
spec:
  parentRefs: [{name: idle}, {name: theirs}]
