# The hub's objects when its state was recorded. The ConfigMap `deleted` is deleted on the way.
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: ConfigMap
metadata: {name: settings, labels: {team: shop}}
spec: {clusterSelector: {}, namespace: default, name: settings, data: {kept: "1", dropped: "2"}}
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: ConfigMap
metadata: {name: adopted, annotations: {tombolo.dev/adopt: "true"}}
spec: {cluster: east, namespace: default, name: adopted, data: {kept: "1", dropped: "2"}}
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: ConfigMap
metadata: {name: deleted}
spec: {cluster: east, namespace: default, name: deleted}
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: Namespace
metadata: {name: team}
spec: {cluster: east, name: team}
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: Deployment
metadata: {name: shop}
spec:
  cluster: east
  namespace: default
  name: shop
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: shop, image: echo-basic}]}
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: HTTPRoute
metadata: {name: shop}
spec:
  clusterSelector: {}
  namespace: default
  name: shop
  parentRefs: [{name: edge}]
  hostnames: [shop.fleet.test]
  rules: [{backendRefs: [{name: shop, port: 80}]}]
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: Ingress
metadata: {name: old}
spec:
  cluster: east
  namespace: default
  name: old
  ingressClassName: tombolo
  rules:
    - host: old.fleet.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}
---
apiVersion: connectivity.tanzu.vmware.com/v1alpha1
kind: GatewayDNS
metadata: {name: all}
spec: {service: default/tombolo-edge}
