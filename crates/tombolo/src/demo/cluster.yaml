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
  name: web
spec:
  gatewayClassName: tombolo
  listeners:
    - name: http
      protocol: HTTP
      port: $GATEWAY_PORT
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs:
    - name: web
  hostnames: [shop.fleet.test]
  rules:
    - backendRefs:
        - name: shop
          port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
---
# This is all that an application adds. Try `weights: {east: 50, west: 50}` in place of the order.
apiVersion: tombolo.dev/v1alpha1
kind: FleetService
metadata:
  name: shop
spec:
  order: [east, west, north]
