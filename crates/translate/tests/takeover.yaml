# What ingress-nginx leaves behind, and a Gateway on its class's address. `translate/takeover.rs` has the flags.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx}
spec: {controller: k8s.io/ingress-nginx}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tcp}
data:
  "5432": default/db:sql
  "5433": default/db:5432:PROXY
  "5434": default/db:5432::PROXY
---
apiVersion: v1
kind: ConfigMap
metadata: {name: udp}
data:
  "53": default/db:53
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  ports: [{name: sql, port: 5432}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata: {name: errors}
spec:
  ports: [{name: first, port: 8080}, {name: second, port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: moving}
spec:
  ingressClassName: nginx
  rules:
    - host: moving.test
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: errors, port: {number: 80}}}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: moved}
spec:
  gatewayClassName: tombolo
  addresses: [{type: tombolo.dev/IngressClass, value: nginx}]
  listeners: [{name: http, protocol: HTTP, port: 80, hostname: moving.test}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: moved}
spec:
  parentRefs: [{name: moved}]
  rules: [{backendRefs: [{name: errors, port: 80}]}]
