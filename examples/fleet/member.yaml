# Apply to each member: the Gateway that placed routes attach to.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: tombolo
spec:
  controllerName: tombolo.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: tombolo
  listeners:
    - name: http
      protocol: HTTP
      port: 80
