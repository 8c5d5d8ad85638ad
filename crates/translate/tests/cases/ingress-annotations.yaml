# Other controllers' annotations: honoured, reported, or failed closed.
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: a
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /$2
    nginx.ingress.kubernetes.io/proxy-body-size: 8m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "5"
    nginx.ingress.kubernetes.io/whitelist-source-range: 10.0.0.0/8, 192.0.2.1
    nginx.ingress.kubernetes.io/backend-protocol: GRPC
    nginx.ingress.kubernetes.io/proxy-buffering: "on"
    cert-manager.io/cluster-issuer: ca
spec:
  ingressClassName: nginx
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/api(/|$)(.*)', pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: login
  annotations:
    nginx.ingress.kubernetes.io/auth-url: https://login.test
    nginx.ingress.kubernetes.io/ssl-redirect: "false"
spec:
  ingressClassName: nginx
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/login', pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: bad-list
  annotations:
    nginx.ingress.kubernetes.io/allowlist-source-range: 10.0.0.0/33
spec:
  ingressClassName: nginx
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/list', pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: traefik
  annotations:
    traefik.ingress.kubernetes.io/router.middlewares: staff@file
    alb.ingress.kubernetes.io/target-type: ip
spec:
  ingressClassName: nginx
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/traefik', pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: canary
  annotations:
    nginx.ingress.kubernetes.io/canary: "true"
spec:
  ingressClassName: nginx
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/', pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
# Its pattern does not compile, and what it guards must not fall through to another Ingress.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: look-ahead
  annotations:
    nginx.ingress.kubernetes.io/use-regex: "true"
    nginx.ingress.kubernetes.io/allowlist-source-range: 10.0.0.0/8
spec:
  ingressClassName: nginx
  rules:
    - http:
        paths:
          - {path: '/admin(?!/login)', pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
