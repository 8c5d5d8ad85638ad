# Each policy has one thing wrong with it.
{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: tombolo}, spec: {controllerName: tombolo.dev/gateway}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: tombolo
  listeners:
    - {name: outside, port: 8001, protocol: HTTP}
    - {name: inside, port: 8002, protocol: HTTP}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: no-secret}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{basic: {secretName: absent}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: bad-line}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{basic: {secretName: users}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: short-cookie-secret}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{oidc: {issuer: "http://web", clientID: a, clientSecretName: users, cookieSecretName: short}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: bad-range}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  sources: {allow: [10.0.0.0/33]}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: two-methods}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{basic: {secretName: users}, apiKey: {secretName: users}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: framing-header}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  identityHeader: Content-Length
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: pattern-path}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  exceptPaths: [/static/*]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: outside-host}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{jwt: {issuer: "https://id.test", audiences: [a]}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: link-local}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{jwt: {issuer: a, audiences: [a], jwks: {url: "http://169.254.169.254/keys"}}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: unverified-service}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{jwt: {issuer: "https://web.default.svc:80", audiences: [a]}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: other-namespace}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  authentication: [{external: {backendRef: {name: web, namespace: other, port: 80}}}]
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: no-error-pages}
spec:
  targetRefs: [{kind: Gateway, name: edge}]
  errorPages: {statuses: [503], backendRef: {name: absent, port: 80}}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: no-target}
spec:
  targetRefs: [{kind: HTTPRoute, name: absent}]
  maxBodyBytes: 1
---
{apiVersion: v1, kind: Secret, metadata: {name: users}, stringData: {auth: "ada:{PLAIN}pw\nbo:pw"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: short}, stringData: {any: short}}
