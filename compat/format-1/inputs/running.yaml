# A backend with a health check, which is tombolo's own probe port; an Ingress that gives a finding; and a hub object.
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {konghq.com/upstream-policy: checked}}
spec: {ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: "", port: 9901}]
endpoints: [{addresses: [10.245.0.1]}]
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: checked}
spec: {healthchecks: {active: {httpPath: /healthz, healthy: {interval: 1, successes: 1}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {nginx.ingress.kubernetes.io/no-such-thing: x}}
spec: {ingressClassName: tombolo, defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: ConfigMap
metadata: {name: settings}
spec: {cluster: east, namespace: default, name: settings}
