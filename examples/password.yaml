apiVersion: tombolo.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: staff}
spec:
  targetRefs: [{kind: HTTPRoute, name: shop}]
  authentication:                                    # any one suffices
    - basic: {secretName: staff, realm: Shop}
    - apiKey: {secretName: keys, header: X-API-Key}
  identityHeader: X-User                             # tells the backend who it was
---
apiVersion: v1
kind: Secret
metadata: {name: staff}
stringData:
  auth: "admin:{SHA}ieSV55Qc+eQOaYDRSha/AjzNTJE="    # the sample admin:demo. Make your own with htpasswd -nB
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {warehouse: sample-key}                  # a client's name, and its key
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: shop}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: shop}
spec:
  gatewayClassName: tombolo
  listeners: [{name: http, protocol: HTTP, port: 8080}]
---
# In a cluster, the chart and your application provide the rest.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: tombolo}
spec: {controllerName: tombolo.dev/gateway}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{port: 3000}]
endpoints: [{addresses: [127.0.0.1]}]
