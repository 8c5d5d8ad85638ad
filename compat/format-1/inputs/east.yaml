# A member whose Gateways have Services, which lead to the Pod at the end.
apiVersion: v1
kind: Namespace
metadata: {name: tombolo-system}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: tombolo
  listeners: [{name: http, protocol: HTTP, port: 80}, {name: udp, protocol: UDP, port: 5353}]
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {ports: [{name: http, port: 80}]}
---
# The backend is tombolo's own admin port.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: shop, labels: {kubernetes.io/service-name: shop}}
addressType: IPv4
ports: [{name: http, port: 9900}]
endpoints: [{addresses: [10.245.1.1]}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: tombolo}
spec: {controller: tombolo.dev/gateway}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: adopted}
data: {kept: "0", dropped: "2"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: tombolo-system}
---
apiVersion: v1
kind: Pod
metadata: {name: proxy, namespace: tombolo-system, labels: {app.kubernetes.io/name: tombolo}}
spec:
  automountServiceAccountToken: false
  containers: [{name: tombolo, image: tombolo, readinessProbe: {httpGet: {port: 9900}}}]
