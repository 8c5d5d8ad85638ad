---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
            description: Who may send requests to its targets, how many, and how they are answered.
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
                          description: A Secret in which each entry is a client's name and its key.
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
                              description: One verdict holds for every method and path of a host.
                              type: boolean
                            keyHeaders:
                              description: The headers that say who is asking, by default Authorization and Cookie.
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
                          description: The client's headers that it gets, by default all.
                          items:
                            type: string
                          type: array
                        responseHeaders:
                          description: The headers of its answer that the backend gets.
                          items:
                            type: string
                          type: array
                        signInURL:
                          description: >-
                            Where a browser is sent that it answers with 401, with the wanted URL in the
                            parameter rd.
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
                          description: By default, the keys that the issuer's OpenID metadata names.
                          properties:
                            configMapName:
                              description: A ConfigMap with the key set under the key jwks.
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
                          description: A Secret with the key client-secret, or with only one key.
                          type: string
                        cookieSecretName:
                          description: >-
                            A Secret with at least 16 random characters under the key cookie-secret, or
                            under its only key.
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
                  - message: must have exactly one of basic, apiKey, jwt, oidc and external
                    rule: "[has(self.basic), has(self.apiKey), has(self.jwt), has(self.oidc), has(self.external)].exists_one(it, it)"
                maxItems: 8
                minItems: 1
                type: array
              compression:
                description: Compresses responses that are text.
                properties:
                  encodings:
                    description: >-
                      The preferred first. By default Zstd, Brotli and Gzip. An empty list turns
                      compression off.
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
                description: Responses with these statuses get their body from another Service.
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
                description: Prefixes that this policy's own guards and limits leave out.
                items:
                  type: string
                maxItems: 64
                type: array
              forwardPath:
                description: >-
                  Whether the backend gets the path that was matched, which is the default, or
                  the client's spelling of it.
                enum:
                - Normalized
                - AsSent
                type: string
              identityHeader:
                description: >-
                  A header that tells the backend the user's name, the client's name or the
                  token's subject.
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
                      description: How many may come at once. By default as many as requests.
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
                description: Each claim must have one of its values. A dot leads into a nested claim.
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
                description: >-
                  Gateways, ListenerSets, routes or Ingresses of this namespace. From tombolo's
                  namespace, also IngressClasses.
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
            description: >-
              How it stands with each Gateway or IngressClass, as Gateway API's PolicyStatus
              has it.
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
            description: >-
              A cluster whose gateway takes requests from this one, and sends it some. It is
              named after that cluster.
            properties:
              addresses:
                description: >-
                  Where its peer listener is, each as HOST:PORT. With none it may call this
                  cluster, and is never called.
                items:
                  type: string
                maxItems: 16
                type: array
              caBundle:
                description: "PEM: the authority of its certificate, or the self-signed certificate itself. That has the Peer's name as a DNS name."
                type: string
              drain:
                description: >-
                  Give it only what no other cluster takes. On the Peer of this cluster's own
                  name, it drains this cluster.
                type: boolean
            type: object
          status:
            description: The conditions Accepted and Reachable, and on this cluster's own Peer, Drained.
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
            description: Lets the Service of this name fail over to peers, and take their requests.
            properties:
              from:
                description: The peers whose requests to take. By default all; an empty list means none.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              order:
                description: >-
                  The peers to try after this cluster, and no others. By default all, from the
                  nearest on.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              ports:
                description: The Service's ports to share. By default all that are TCP.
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
                description: >-
                  A steady split by cluster, in place of local first. A cluster that is left out
                  gets only what the others cannot take.
                type: object
            type: object
          status:
            description: >-
              Conditions, and how each cluster fares with the Service and with the names that
              lead to it.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
