# With no cluster: http://localhost:8080 leads to a server on port 3000 of this machine.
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
  name: local
spec:
  gatewayClassName: tombolo
  listeners:
    - name: http
      protocol: HTTP
      port: 8080
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: local
spec:
  parentRefs:
    - name: local
  rules:
    - backendRefs:
        - name: local
          port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: local
spec:
  ports:
    - port: 80
---
# In a cluster, Kubernetes writes this from the Service's pods.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: local
  labels:
    kubernetes.io/service-name: local
addressType: IPv4
ports:
  - port: 3000
endpoints:
  - addresses: [127.0.0.1]
