# Edit and save this file: tombolo reloads it at once.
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
  name: demo
spec:
  gatewayClassName: tombolo
  listeners:
    - name: http
      protocol: HTTP
      port: $GATEWAY_PORT
---
# The name that dig resolves.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: gateway
  annotations:
    connectivity.tanzu.vmware.com/dns-hostname: shop.xcc.test
addressType: IPv4
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs:
    - name: demo
  hostnames: [shop.xcc.test]
  rules:
    - name: canary
      backendRefs:
        - { name: web, port: 80, weight: 80 }
        - { name: web-canary, port: 80, weight: 20 }
    - name: cart
      matches:
        - path: { type: PathPrefix, value: /cart }
      backendRefs:
        - { name: cart, port: 80 }
    - name: admin
      matches:
        - path: { type: PathPrefix, value: /admin }
      backendRefs:
        - { name: web, port: 80 }
---
# /admin needs a password, and each user may have three requests a minute.
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata:
  name: staff
spec:
  targetRefs:
    - { kind: HTTPRoute, name: shop, sectionName: admin }
  authentication:
    - basic: { secretName: staff }
  rateLimits:
    - { requests: 3, per: 1m, by: Identity }
---
apiVersion: v1
kind: Secret
metadata:
  name: staff
stringData:
  auth: 'admin:$2y$05$Yk3m1Qe9vTz0LwB7cN5sRu0ZNuu2AkFWwgsn5zPx4zkF.R/SbqYX.'
---
# One user always reaches one cart. cart-3 fails its health check, and so gets nobody.
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata:
  name: by-user
spec:
  algorithm: consistent-hashing
  hashOn:
    header: x-user
  healthchecks:
    active:
      httpPath: /health
      healthy: { interval: 1, successes: 1 }
      unhealthy: { interval: 1, httpFailures: 1 }
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  ports:
    - port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: web-canary
spec:
  ports:
    - port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: cart
  annotations:
    konghq.com/upstream-policy: by-user
spec:
  ports:
    - port: 80
