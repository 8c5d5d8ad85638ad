# Classes, path types, named ports and a default backend. HTTP is served while the Secret is missing.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: tombolo, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: tombolo.dev/gateway}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: a
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  tls: [{hosts: ["*.apps.test"], secretName: cert}]
  rules:
    - host: "*.apps.test"
      http:
        paths:
          - {path: '/a', pathType: Exact, backend: {service: {name: web, port: {number: 80}}}}
          - {path: '/b/', pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
          - {path: '/c', pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: htp}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: theirs
  annotations:
    kubernetes.io/ingress.class: other
spec:
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/', pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
