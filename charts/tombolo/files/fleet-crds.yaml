---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ekss.cluster.eks.amazonaws.com
spec:
  group: cluster.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: EKS
    plural: ekss
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.region
      name: Region
      type: string
    - jsonPath: .spec.controlPlane.clusterName
      name: Cluster
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: An existing EKS cluster, and the role through which the hub reaches it.
            properties:
              accountId:
                type: string
              controlPlane:
                properties:
                  clusterName:
                    type: string
                required:
                - clusterName
                type: object
                x-kubernetes-preserve-unknown-fields: true
              crossAccountRoleName:
                type: string
              region:
                type: string
            required:
            - accountId
            - controlPlane
            - crossAccountRoleName
            - region
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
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
  name: gatewaydns.connectivity.tanzu.vmware.com
spec:
  group: connectivity.tanzu.vmware.com
  names:
    categories:
    - fleet
    kind: GatewayDNS
    plural: gatewaydns
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.service
      name: Service
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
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
            description: Publishes the gateway of each selected member under a wildcard name.
            properties:
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              resolutionType:
                type: string
              service:
                description: The gateway's Service, as NAMESPACE/NAME.
                pattern: ^[^/]+/[^/]+$
                type: string
            type: object
          status:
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
  name: fleetmembers.tombolo.dev
spec:
  group: tombolo.dev
  names:
    categories:
    - fleet
    kind: FleetMember
    plural: fleetmembers
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.source
      name: Source
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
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
            description: What an administrator asks of a member.
            properties:
              drain:
                description: >-
                  Takes the member out of the fleet's names, and has its gateway pass requests to
                  its peers.
                type: boolean
            type: object
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ingresses.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: Ingress
    plural: ingresses
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: httproutes.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: HTTPRoute
    plural: httproutes
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: deployments.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: Deployment
    plural: deployments
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: statefulsets.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: StatefulSet
    plural: statefulsets
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: daemonsets.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: DaemonSet
    plural: daemonsets
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: services.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: Service
    plural: services
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: configmaps.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: ConfigMap
    plural: configmaps
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              binaryData:
                additionalProperties:
                  type: string
                type: object
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              data:
                additionalProperties:
                  type: string
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: secrets.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: Secret
    plural: secrets
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              data:
                additionalProperties:
                  type: string
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
              stringData:
                additionalProperties:
                  type: string
                type: object
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: serviceaccounts.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: ServiceAccount
    plural: serviceaccounts
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: namespaces.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: Namespace
    plural: namespaces
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: clusterroles.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: ClusterRole
    plural: clusterroles
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: clusterrolebindings.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: ClusterRoleBinding
    plural: clusterrolebindings
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: customresourcedefinitions.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: CustomResourceDefinition
    plural: customresourcedefinitions
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: fleetservices.components.eks.amazonaws.com
spec:
  group: components.eks.amazonaws.com
  names:
    categories:
    - fleet
    kind: FleetService
    plural: fleetservices
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where the copies go. Every other field belongs to the copy.
            properties:
              cluster:
                description: The member of this namespace that gets the copy.
                maxLength: 253
                minLength: 1
                type: string
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              name:
                description: The name of the copy.
                maxLength: 253
                minLength: 1
                type: string
              namespace:
                description: The namespace of the copy, if its kind has one.
                type: string
            required:
            - name
            - namespace
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: set either cluster or clusterSelector
              rule: has(self.cluster) != has(self.clusterSelector)
          status:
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
  name: placements.tombolo.dev
spec:
  group: tombolo.dev
  names:
    categories:
    - fleet
    kind: Placement
    plural: placements
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.availableMembers
      name: Members
      type: string
    - jsonPath: .status.rollout.phase
      name: Rollout
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Ordinary manifests, and the members that get them.
            properties:
              clusterSelector:
                description: >-
                  Selects members of this namespace by their labels. An empty selector selects
                  all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              manifests:
                description: Objects of any kind, as kubectl would apply them. Secrets belong in `secrets`.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              overrides:
                description: Changes for some members, which are made in this order.
                items:
                  properties:
                    clusterSelector:
                      description: The members that get the change.
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    jsonPatch:
                      description: A JSON patch, in place of `patch`.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    patch:
                      description: >-
                        A JSON merge patch. A list in it replaces the whole list, and null removes a
                        field.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    target:
                      description: "The manifests to change: all that agree with the fields that are set."
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - kind
                      type: object
                  required:
                  - clusterSelector
                  - target
                  type: object
                type: array
              secrets:
                description: Secrets of this namespace to copy. Each needs the label tombolo.dev/placeable.
                items:
                  properties:
                    name:
                      description: The name of the Secret on the hub.
                      type: string
                    namespace:
                      description: The namespace of the copy. By default it is `targetNamespace`.
                      type: string
                    targetName:
                      description: The name of the copy, if that is another.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              stages:
                description: The order in which members get a change. Those that no stage selects come last.
                items:
                  properties:
                    clusterSelector:
                      description: The members of this stage, but for those of earlier ones.
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    deadline:
                      description: >-
                        How long they may take to become available, before they go back. By default it
                        is 10m.
                      pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                      type: string
                    wait:
                      description: >-
                        How long they must be available before the next stage starts. By default there
                        is no wait.
                      pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                      type: string
                  required:
                  - clusterSelector
                  type: object
                type: array
              targetNamespace:
                description: The namespace of those that name none. By default it is `default`.
                type: string
            required:
            - clusterSelector
            type: object
          status:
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
  name: placementrevisions.tombolo.dev
spec:
  group: tombolo.dev
  names:
    kind: PlacementRevision
    plural: placementrevisions
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.placement
      name: Placement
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
              A version of a Placement that some member has, or may go back to. The hub keeps
              these itself.
            properties:
              content:
                description: Its manifests, secrets, overrides and targetNamespace, as JSON.
                type: string
              placement:
                description: The name of the Placement.
                type: string
            required:
            - content
            - placement
            type: object
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
