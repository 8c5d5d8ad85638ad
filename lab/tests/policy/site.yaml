{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: tombolo}, spec: {controllerName: tombolo.dev/gateway}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec: {gatewayClassName: tombolo, listeners: [{name: http, protocol: HTTP, port: 8080}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web}]
  hostnames: [shop.test]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
    - {name: admin, matches: [{path: {value: /admin}}], backendRefs: [{name: app, port: 80}]}
    - {name: api, matches: [{path: {value: /admin/api}}], backendRefs: [{name: app, port: 80}]}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: staff}
spec:
  targetRefs: [{kind: HTTPRoute, name: shop, sectionName: admin}]
  authentication:
    - oidc: {issuer: "http://127.0.0.1:9000", clientID: shop, clientSecretName: oidc, cookieSecretName: oidc, claimsToHeaders: {email: X-Email}}
  requiredClaims: {groups: [staff]}
---
{apiVersion: v1, kind: Secret, metadata: {name: oidc}, stringData: {client-secret: client-secret, cookie-secret: 0123456789abcdef}}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: api}
spec:
  targetRefs: [{kind: HTTPRoute, name: shop, sectionName: api}]
  authentication: [{jwt: {issuer: "http://127.0.0.1:9000", audiences: ["https://api.shop.test"]}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: blog}
spec:
  parentRefs: [{name: web}]
  hostnames: [blog.test]
  rules:
    - {backendRefs: [{name: app, port: 80}]}
    - {matches: [{path: {value: /oauth2}}], backendRefs: [{name: oauth2-proxy, port: 4180}]}
---
apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: authors}
spec:
  targetRefs: [{kind: HTTPRoute, name: blog}]
  exceptPaths: [/oauth2]
  authentication:
    - external:
        backendRef: {name: oauth2-proxy, port: 4180}
        path: /oauth2/auth
        responseHeaders: [X-Auth-Request-Email]
        signInURL: /oauth2/start
---
{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {ports: [{port: 80}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: app, labels: {kubernetes.io/service-name: app}}
addressType: IPv4
ports: [{port: 3000}]
endpoints: [{addresses: [127.0.0.1]}]
---
{apiVersion: v1, kind: Service, metadata: {name: oauth2-proxy}, spec: {ports: [{port: 4180}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: oauth2-proxy, labels: {kubernetes.io/service-name: oauth2-proxy}}
addressType: IPv4
ports: [{port: 4180}]
endpoints: [{addresses: [127.0.0.1]}]
