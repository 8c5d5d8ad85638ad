apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: by-user}
spec:
  algorithm: consistent-hashing
  hashOn: {header: x-user}
  hashOnFallback: {input: ip}
  healthchecks:
    active:
      httpPath: /ready
      healthy: {interval: 1, successes: 2}
      unhealthy: {interval: 1, httpFailures: 3, tcpFailures: 2, timeouts: 2}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations: {konghq.com/upstream-policy: by-user}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 3000}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: shop}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: shop}
spec:
  gatewayClassName: tombolo
  listeners: [{name: http, protocol: HTTP, port: 8080}]
---
# In a cluster, the chart and your application provide the rest.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{port: 3000}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-2, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{port: 3001}]
endpoints: [{addresses: [127.0.0.1]}]
