# Made from charts/tombolo by `cargo xtask generate`.
apiVersion: v1
kind: Namespace
metadata:
  name: tombolo-system
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tombolo-controller
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: controller
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tombolo-proxy
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: proxy
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: proxy
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: dns
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: dns
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tombolo-controller
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tombolo-proxy
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: proxy
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: dns
---
# The controller fills it in. It is made here so that the controller need not be allowed to create Secrets.
apiVersion: v1
kind: Secret
type: tombolo.dev/feed
metadata:
  name: tombolo-feed
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: trafficpolicies.tombolo.dev
spec:
  group: tombolo.dev
  names:
    categories:
    - gateway-api
    kind: TrafficPolicy
    plural: trafficpolicies
    singular: trafficpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Who may send requests to its targets, how many, and how they
              are answered.
            properties:
              affinity:
                description: Keeps a client on one endpoint.
                properties:
                  cookie:
                    properties:
                      maxAge:
                        description: By default it lasts until the browser closes.
                        pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                        type: string
                      name:
                        type: string
                      path:
                        description: By default /.
                        type: string
                    required:
                    - name
                    type: object
                required:
                - cookie
                type: object
              authentication:
                description: Any one of these suffices.
                items:
                  properties:
                    apiKey:
                      description: Keys in a header.
                      properties:
                        header:
                          description: By default X-API-Key.
                          type: string
                        secretName:
                          description: A Secret in which each entry is a client's
                            name and its key.
                          type: string
                      required:
                      - secretName
                      type: object
                    basic:
                      description: Passwords.
                      properties:
                        realm:
                          type: string
                        secretName:
                          description: A Secret with htpasswd text under the key auth.
                          type: string
                      required:
                      - secretName
                      type: object
                    external:
                      description: A server that is asked about each request.
                      properties:
                        backendRef:
                          description: A Service.
                          properties:
                            name:
                              type: string
                            namespace:
                              type: string
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                          required:
                          - name
                          - port
                          type: object
                        cache:
                          description: Remembers which requests passed.
                          properties:
                            anyPath:
                              description: One verdict holds for every method and
                                path of a host.
                              type: boolean
                            keyHeaders:
                              description: The headers that say who is asking, by
                                default Authorization and Cookie.
                              items:
                                type: string
                              type: array
                            ttl:
                              pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                              type: string
                          required:
                          - ttl
                          type: object
                        path:
                          description: What is asked for over HTTP, by default /.
                          type: string
                        protocol:
                          description: By default HTTP. GRPC is Envoy's ext_authz.
                          enum:
                          - HTTP
                          - GRPC
                          type: string
                        requestHeaders:
                          description: The client's headers that it gets, by default
                            all.
                          items:
                            type: string
                          type: array
                        responseHeaders:
                          description: The headers of its answer that the backend
                            gets.
                          items:
                            type: string
                          type: array
                        signInURL:
                          description: Where a browser is sent that it answers with
                            401, with the wanted URL in the parameter rd.
                          type: string
                        timeout:
                          description: By default 10s.
                          pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                          type: string
                      required:
                      - backendRef
                      type: object
                    jwt:
                      description: Bearer tokens.
                      properties:
                        audiences:
                          description: A token must name one of these.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        claimsToHeaders:
                          additionalProperties:
                            type: string
                          description: The header in which the backend gets each claim.
                          type: object
                        issuer:
                          type: string
                        jwks:
                          description: By default, the keys that the issuer's OpenID
                            metadata names.
                          properties:
                            configMapName:
                              description: A ConfigMap with the key set under the
                                key jwks.
                              type: string
                            url:
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: must have either configMapName or url
                            rule: has(self.configMapName) != has(self.url)
                      required:
                      - audiences
                      - issuer
                      type: object
                    oidc:
                      description: Login with OpenID Connect.
                      properties:
                        claimsToHeaders:
                          additionalProperties:
                            type: string
                          description: The header in which the backend gets each claim.
                          type: object
                        clientID:
                          type: string
                        clientSecretName:
                          description: A Secret with the key client-secret, or with
                            only one key.
                          type: string
                        cookieSecretName:
                          description: A Secret with at least 16 random characters
                            under the key cookie-secret, or under its only key.
                          type: string
                        issuer:
                          type: string
                        logoutPath:
                          description: By default /oauth2/logout.
                          type: string
                        redirectPath:
                          description: By default /oauth2/callback.
                          type: string
                        scopes:
                          description: By default openid, profile and email.
                          items:
                            type: string
                          type: array
                      required:
                      - clientID
                      - clientSecretName
                      - cookieSecretName
                      - issuer
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: must have exactly one of basic, apiKey, jwt, oidc and
                      external
                    rule: '[has(self.basic), has(self.apiKey), has(self.jwt), has(self.oidc),
                      has(self.external)].exists_one(it, it)'
                maxItems: 8
                minItems: 1
                type: array
              compression:
                description: Compresses responses that are text.
                properties:
                  encodings:
                    description: The preferred first. By default Zstd, Brotli and
                      Gzip. An empty list turns compression off.
                    items:
                      enum:
                      - Zstd
                      - Brotli
                      - Gzip
                      type: string
                    type: array
                  minBytes:
                    description: A smaller response is left alone. By default 1024.
                    minimum: 0
                    type: integer
                type: object
              errorPages:
                description: Responses with these statuses get their body from another
                  Service.
                properties:
                  backendRef:
                    description: A Service.
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                      port:
                        maximum: 65535
                        minimum: 1
                        type: integer
                    required:
                    - name
                    - port
                    type: object
                  statuses:
                    items:
                      maximum: 599
                      minimum: 400
                      type: integer
                    minItems: 1
                    type: array
                required:
                - backendRef
                - statuses
                type: object
              exceptPaths:
                description: Prefixes that this policy's own guards and limits leave
                  out.
                items:
                  type: string
                maxItems: 64
                type: array
              forwardPath:
                description: Whether the backend gets the path that was matched, which
                  is the default, or the client's spelling of it.
                enum:
                - Normalized
                - AsSent
                type: string
              identityHeader:
                description: A header that tells the backend the user's name, the
                  client's name or the token's subject.
                type: string
              maxBodyBytes:
                description: A larger request body gets 413.
                minimum: 0
                type: integer
              rateLimits:
                description: All of these apply.
                items:
                  properties:
                    burst:
                      description: How many may come at once. By default as many as
                        requests.
                      maximum: 1000000000
                      minimum: 1
                      type: integer
                    by:
                      description: What has an allowance of its own, by default Address.
                      enum:
                      - Address
                      - Identity
                      - Route
                      - Header
                      type: string
                    header:
                      type: string
                    per:
                      description: A duration, such as 1s or 1h.
                      pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                      type: string
                    requests:
                      maximum: 1000000000
                      minimum: 1
                      type: integer
                  required:
                  - per
                  - requests
                  type: object
                  x-kubernetes-validations:
                  - message: header must be set if, and only if, by is Header
                    rule: has(self.header) == (has(self.by) && self.by == 'Header')
                maxItems: 8
                type: array
              requiredClaims:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: Each claim must have one of its values. A dot leads into
                  a nested claim.
                type: object
              sources:
                description: Addresses and CIDR ranges. Other clients get 403.
                properties:
                  allow:
                    items:
                      type: string
                    type: array
                  deny:
                    items:
                      type: string
                    type: array
                type: object
              targetRefs:
                description: Gateways, ListenerSets, routes or Ingresses of this namespace.
                  From tombolo's namespace, also IngressClasses.
                items:
                  properties:
                    group:
                      description: By default, the kind's own.
                      type: string
                    kind:
                      enum:
                      - Gateway
                      - ListenerSet
                      - IngressClass
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      - UDPRoute
                      - Ingress
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: A listener, or a rule that has a name.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - targetRefs
            type: object
          status:
            description: How it stands with each Gateway or IngressClass, as Gateway
              API's PolicyStatus has it.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: peers.tombolo.dev
spec:
  group: tombolo.dev
  names:
    kind: Peer
    plural: peers
    singular: peer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.addresses[0]
      name: Address
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reachable")].status
      name: Reachable
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drained")].status
      name: Drained
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A cluster whose gateway takes requests from this one, and
              sends it some. It is named after that cluster.
            properties:
              addresses:
                description: Where its peer listener is, each as HOST:PORT. With none
                  it may call this cluster, and is never called.
                items:
                  type: string
                maxItems: 16
                type: array
              caBundle:
                description: 'PEM: the authority of its certificate, or the self-signed
                  certificate itself. That has the Peer''s name as a DNS name.'
                type: string
              drain:
                description: Give it only what no other cluster takes. On the Peer
                  of this cluster's own name, it drains this cluster.
                type: boolean
            type: object
          status:
            description: The conditions Accepted and Reachable, and on this cluster's
              own Peer, Drained.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: fleetservices.tombolo.dev
spec:
  group: tombolo.dev
  names:
    kind: FleetService
    plural: fleetservices
    singular: fleetservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Serving")].status
      name: Serving
      type: string
    - jsonPath: .status.conditions[?(@.type=="Serving")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Lets the Service of this name fail over to peers, and take
              their requests.
            properties:
              from:
                description: The peers whose requests to take. By default all; an
                  empty list means none.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              order:
                description: The peers to try after this cluster, and no others. By
                  default all, from the nearest on.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              ports:
                description: The Service's ports to share. By default all that are
                  TCP.
                items:
                  maximum: 65535
                  minimum: 1
                  type: integer
                minItems: 1
                type: array
              weights:
                additionalProperties:
                  maximum: 65535
                  minimum: 0
                  type: integer
                description: A steady split by cluster, in place of local first. A
                  cluster that is left out gets only what the others cannot take.
                type: object
            type: object
          status:
            description: Conditions, and how each cluster fares with the Service and
              with the names that lead to it.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tombolo-system:tombolo-controller"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongclusterplugins]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongupstreampolicies, kongplugins, kongconsumers, kongconsumergroups]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [tcpingresses, udpingresses]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.x-k8s.io"]
    resources: [xbackendtrafficpolicies]
    verbs: [list, watch]
  - apiGroups: ["incubator.ingress-controller.konghq.com"]
    resources: [kongservicefacades]
    verbs: [list, watch]
  - apiGroups: ["multicluster.x-k8s.io"]
    resources: [serviceimports]
    verbs: [list, watch]
  - apiGroups: ["tombolo.dev"]
    resources: [fleetservices]
    verbs: [list, watch]
  - apiGroups: ["gateway.envoyproxy.io"]
    resources: [securitypolicies, clienttrafficpolicies, envoyextensionpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.kgateway.dev"]
    resources: [trafficpolicies, listenerpolicies, backendconfigpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.nginx.org"]
    resources: [accesspolicies, snippetspolicies, wafpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.flomesh.io"]
    resources: [accesscontrolpolicies, gatewaytlspolicies, upstreamtlspolicies, routerulefilterpolicies]
    verbs: [list, watch]
  - apiGroups: ["extension.gateway.flomesh.io"]
    resources: [listenerfilters]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [list, watch]
  - apiGroups: ["tombolo.dev"]
    resources: [trafficpolicies]
    verbs: [list, watch]
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gatewayclasses/status]
    verbs: [patch]
  - apiGroups: ["events.k8s.io"]
    resources: [events]
    verbs: [create]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gateways/status, listenersets/status, backendtlspolicies/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status]
    verbs: [patch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongupstreampolicies/status]
    verbs: [patch]
  - apiGroups: ["gateway.networking.x-k8s.io"]
    resources: [xbackendtrafficpolicies/status]
    verbs: [patch]
  - apiGroups: ["incubator.ingress-controller.konghq.com"]
    resources: [kongservicefacades/status]
    verbs: [patch]
  - apiGroups: ["tombolo.dev"]
    resources: [fleetservices/status]
    verbs: [patch]
  - apiGroups: ["tombolo.dev"]
    resources: [trafficpolicies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, patch, delete]
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [get, create, patch, delete]
  - apiGroups: ["authentication.k8s.io"]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tombolo-system:tombolo-proxy"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, watch]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongclusterplugins]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [kongupstreampolicies, kongplugins, kongconsumers, kongconsumergroups]
    verbs: [list, watch]
  - apiGroups: ["configuration.konghq.com"]
    resources: [tcpingresses, udpingresses]
    verbs: [list, watch]
  - apiGroups: ["gateway.networking.x-k8s.io"]
    resources: [xbackendtrafficpolicies]
    verbs: [list, watch]
  - apiGroups: ["incubator.ingress-controller.konghq.com"]
    resources: [kongservicefacades]
    verbs: [list, watch]
  - apiGroups: ["multicluster.x-k8s.io"]
    resources: [serviceimports]
    verbs: [list, watch]
  - apiGroups: ["tombolo.dev"]
    resources: [fleetservices]
    verbs: [list, watch]
  - apiGroups: ["gateway.envoyproxy.io"]
    resources: [securitypolicies, clienttrafficpolicies, envoyextensionpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.kgateway.dev"]
    resources: [trafficpolicies, listenerpolicies, backendconfigpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.nginx.org"]
    resources: [accesspolicies, snippetspolicies, wafpolicies]
    verbs: [list, watch]
  - apiGroups: ["gateway.flomesh.io"]
    resources: [accesscontrolpolicies, gatewaytlspolicies, upstreamtlspolicies, routerulefilterpolicies]
    verbs: [list, watch]
  - apiGroups: ["extension.gateway.flomesh.io"]
    resources: [listenerfilters]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [list, watch]
  - apiGroups: ["tombolo.dev"]
    resources: [trafficpolicies]
    verbs: [list, watch]
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "tombolo-system:tombolo-dns"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: ["discovery.k8s.io"]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: ["events.k8s.io"]
    resources: [events]
    verbs: [create]
  - apiGroups: ["multicluster.x-k8s.io"]
    resources: [serviceimports]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tombolo-system:tombolo-controller"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tombolo-system:tombolo-controller"}
subjects:
  - {kind: ServiceAccount, name: tombolo-controller, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tombolo-system:tombolo-proxy"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tombolo-system:tombolo-proxy"}
subjects:
  - {kind: ServiceAccount, name: tombolo-proxy, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tombolo-system:tombolo-dns"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "tombolo-system:tombolo-dns"}
subjects:
  - {kind: ServiceAccount, name: tombolo-dns, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "tombolo-system:tombolo-controller"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["tombolo-feed"]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "tombolo-system:tombolo-dns"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "tombolo-system:tombolo-controller"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "tombolo-system:tombolo-controller"}
subjects:
  - {kind: ServiceAccount, name: tombolo-controller, namespace: "tombolo-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "tombolo-system:tombolo-dns"
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "tombolo-system:tombolo-dns"}
subjects:
  - {kind: ServiceAccount, name: tombolo-dns, namespace: "tombolo-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/component: dns
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
---
apiVersion: v1
kind: Service
metadata:
  name: tombolo-feed
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/component: controller
  ports:
    - {name: feed, port: 9902, targetPort: feed}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombolo-controller
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: tombolo
        app.kubernetes.io/name: tombolo
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: tombolo-controller
      # The variables of a Service named tombolo-* could be taken for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: controller
      containers:
        - name: tombolo
          image: "tombolo:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --roles=controller
            - --controller-name=tombolo.dev/gateway
            - --dns-namespace=xcc-dns
            - --dns-zone=xcc.test,clusterset.local
            - --feed-allow=proxy=tombolo-system/tombolo-proxy,dns=tombolo-system/tombolo-dns
            - --feed-listen=:9902
            - --feed-secret=tombolo-feed
            - --ingress-class=tombolo
            - --probe-listen=:9901
            - --proxy-selector=app.kubernetes.io/name=tombolo,app.kubernetes.io/instance=tombolo,app.kubernetes.io/component=proxy
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: probe, containerPort: 9901, protocol: TCP}
            - {name: feed, containerPort: 9902, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombolo-proxy
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: proxy
spec:
  replicas: 2
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: proxy
  template:
    metadata:
      labels:
        app.kubernetes.io/component: proxy
        app.kubernetes.io/instance: tombolo
        app.kubernetes.io/name: tombolo
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: tombolo-proxy
      automountServiceAccountToken: false
      # The variables of a Service named tombolo-* could be taken for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: proxy
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: proxy
      volumes:
      - name: feed
        projected:
          sources:
          - serviceAccountToken:
              audience: tombolo.dev/feed
              expirationSeconds: 3600
              path: token
          - configMap:
              name: tombolo-feed
      - emptyDir:
          medium: Memory
        name: feed-copy
      containers:
        - name: tombolo
          image: "tombolo:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --roles=proxy
            - --controller-name=tombolo.dev/gateway
            - --drain-timeout=15s
            - --feed=https://tombolo-feed.tombolo-system.svc:9902
            - --feed-copy=/var/run/tombolo/copy/feed
            - --ingress-class=tombolo
            - --probe-listen=:9901
            - --shutdown-delay=20s
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: probe, containerPort: 9901, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
            failureThreshold: 6
          # The pod has left its slices, and goes on serving and passing its probe until load balancers have noticed.
          lifecycle:
            preStop:
              sleep: {seconds: 30}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
          volumeMounts:
          - mountPath: /var/run/tombolo/feed
            name: feed
            readOnly: true
          - mountPath: /var/run/tombolo/copy
            name: feed-copy
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombolo-dns
  namespace: "tombolo-system"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: dns
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
      app.kubernetes.io/instance: "tombolo"
      app.kubernetes.io/component: dns
  template:
    metadata:
      labels:
        app.kubernetes.io/component: dns
        app.kubernetes.io/instance: tombolo
        app.kubernetes.io/name: tombolo
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: tombolo-dns
      automountServiceAccountToken: false
      # The variables of a Service named tombolo-* could be taken for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: dns
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tombolo
              app.kubernetes.io/instance: "tombolo"
              app.kubernetes.io/component: dns
      volumes:
      - name: feed
        projected:
          sources:
          - serviceAccountToken:
              audience: tombolo.dev/feed
              expirationSeconds: 3600
              path: token
          - configMap:
              name: tombolo-feed
      - emptyDir:
          medium: Memory
        name: feed-copy
      containers:
        - name: tombolo
          image: "tombolo:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --roles=dns
            - --controller-name=tombolo.dev/gateway
            - --dns-namespace=xcc-dns
            - --dns-zone=xcc.test,clusterset.local
            - --drain-timeout=15s
            - --feed=https://tombolo-feed.tombolo-system.svc:9902
            - --feed-copy=/var/run/tombolo/copy/feed
            - --ingress-class=tombolo
            - --probe-listen=:9901
            - --shutdown-delay=20s
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: probe, containerPort: 9901, protocol: TCP}
            - {name: dns, containerPort: 5300, protocol: UDP}
            - {name: dns-tcp, containerPort: 5300, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: 9901}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9901}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
          volumeMounts:
          - mountPath: /var/run/tombolo/feed
            name: feed
            readOnly: true
          - mountPath: /var/run/tombolo/copy
            name: feed-copy
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: "tombolo"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    ingressclass.kubernetes.io/is-default-class: "false"
spec:
  controller: "tombolo.dev/gateway"
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: "tombolo"
  labels:
    app.kubernetes.io/name: tombolo
    app.kubernetes.io/instance: "tombolo"
    app.kubernetes.io/version: "0.1.0"
spec:
  controllerName: "tombolo.dev/gateway"
