# Attachment through Services and facades, conflicts, and policies that are missing, terminating or invalid.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec:
  controllerName: tombolo.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: http, port: 8080, protocol: HTTP}
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: hash}
spec:
  algorithm: consistent-hashing
  hashOn: {header: x-user}
  hashOnFallback: {input: ip}
  healthchecks: {threshold: 25, passive: {unhealthy: {httpFailures: 3}}}
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: leaving, deletionTimestamp: "2026-02-01T00:00:00Z"}
spec:
  algorithm: latency
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: too-many}
spec:
  healthchecks: {active: {healthy: {successes: 300}}}
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: refused}
spec:
  hashOn: {input: ip}
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {konghq.com/upstream-policy: hash}}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: shared, annotations: {konghq.com/upstream-policy: hash}}
spec: {selector: {app: shared}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: unused, annotations: {konghq.com/upstream-policy: hash}}
spec: {selector: {app: unused}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: plain}
spec: {selector: {app: plain}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: orphan, annotations: {konghq.com/upstream-policy: leaving}}
spec: {selector: {app: orphan}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: strict, annotations: {konghq.com/upstream-policy: too-many}}
spec: {selector: {app: strict}, ports: [{port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: a}
spec:
  parentRefs: [{name: web}]
  rules:
    - backendRefs: [{name: shared, port: 80}, {name: plain, port: 80}]
    - backendRefs: [{name: orphan, port: 80}]
    - backendRefs: [{name: strict, port: 80}]
---
apiVersion: incubator.ingress-controller.konghq.com/v1alpha1
kind: KongServiceFacade
metadata: {name: front, annotations: {kubernetes.io/ingress.class: tombolo, konghq.com/retries: "2"}}
spec: {backendRef: {name: web, port: 80}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: a
spec:
  ingressClassName: tombolo
  rules:
    - host: "shop.test"
      http:
        paths:
          - {path: '/', pathType: Prefix, backend: {resource: {apiGroup: incubator.ingress-controller.konghq.com, kind: KongServiceFacade, name: front}}}
