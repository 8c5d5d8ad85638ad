---
# One of many applications, so that reading and translating objects is profiled too.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: $APP
spec:
  parentRefs:
    - name: site
  hostnames: [$APP.training.test]
  rules:
    - matches:
        - path: {type: PathPrefix, value: /}
      backendRefs:
        - name: $APP
          port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: $APP
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: $APP
  labels:
    kubernetes.io/service-name: $APP
addressType: IPv4
ports:
  - name: http
    port: $BACKEND_PORT
endpoints:
  - addresses: [127.0.0.1]
  - addresses: [127.0.0.3]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: $APP
  namespace: xcc-dns
  annotations:
    connectivity.tanzu.vmware.com/dns-hostname: $APP.shop.xcc.test
addressType: IPv4
endpoints:
  - addresses: [192.0.2.1]
