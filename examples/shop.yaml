# With no cluster: http://shop.xcc.test:8080 leads to a server on port 3000 of this machine, such as
# `python3 examples/backend.py web 3000`. The same for a cluster is cluster/shop.yaml.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: shop}
spec:
  gatewayClassName: tombolo
  listeners: [{name: http, protocol: HTTP, port: 8080}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: shop}]
  hostnames: [shop.xcc.test]
  rules:
    - backendRefs: [{name: web, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
# In a cluster, Kubernetes writes this from the Service's pods.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{port: 3000}]
endpoints: [{addresses: [127.0.0.1]}]
---
# The name, for the DNS server on port 5300.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop
  annotations: {connectivity.tanzu.vmware.com/dns-hostname: shop.xcc.test}
addressType: IPv4
endpoints: [{addresses: [127.0.0.1]}]
