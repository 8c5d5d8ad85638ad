# A backend that was meant to be verified is never called unverified.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec: {gatewayClassName: tombolo, listeners: [{name: http, port: 8080, protocol: HTTP}]}
---
{apiVersion: v1, kind: Service, metadata: {name: ledger}, spec: {selector: {app: ledger}, ports: [{port: 443}]}}
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: ledger}
spec: {type: ClusterSetIP, ports: [{port: 443}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: remote-ledger}
spec:
  targetRefs: [{group: multicluster.x-k8s.io, kind: ServiceImport, name: ledger}]
  validation: {hostname: ledger.test, wellKnownCACertificates: System}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: ledger}
spec:
  parentRefs: [{name: web}]
  rules: [{backendRefs: [{group: multicluster.x-k8s.io, kind: ServiceImport, name: ledger, port: 443}]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: ledger
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    nginx.ingress.kubernetes.io/proxy-ssl-verify: "on"
    nginx.ingress.kubernetes.io/proxy-ssl-verify-depth: "2"
spec:
  ingressClassName: nginx
  defaultBackend: {service: {name: ledger, port: {number: 443}}}
