# Two controllers of ingress-nginx, as the preflight finds them. No pod runs.
{apiVersion: v1, kind: Namespace, metadata: {name: edge}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx}, spec: {controller: k8s.io/ingress-nginx}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: legacy}, spec: {controller: k8s.io/ingress-nginx}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: internal}, spec: {controller: k8s.io/internal}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: public, namespace: edge}
spec:
  replicas: 4
  selector: {matchLabels: {app: public}}
  template:
    metadata: {labels: {app: public}}
    spec:
      containers:
        - name: controller
          image: registry.k8s.io/ingress-nginx/controller:v1.15.1
          args:
            - /nginx-ingress-controller
            - --publish-service=$(POD_NAMESPACE)/public
            - --configmap=$(POD_NAMESPACE)/settings
            - --tcp-services-configmap=edge/tcp
            - --udp-services-configmap=edge/udp
            - --default-backend-service=edge/errors
            - --default-ssl-certificate=edge/any
            - --watch-ingress-without-class=true
            - --http-port=8080
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 443}
            - {name: webhook, containerPort: 8443}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: internal, namespace: edge}
spec:
  selector: {matchLabels: {app: internal}}
  template:
    metadata: {labels: {app: internal}}
    spec:
      containers:
        - name: controller
          image: registry.test/mirror:1
          args: [/nginx-ingress-controller, --controller-class=k8s.io/internal, --ingress-class=nginx, --watch-namespace=default]
---
apiVersion: v1
kind: Service
metadata: {name: public, namespace: edge}
spec:
  externalIPs: [192.0.2.7]
  selector: {app: public}
  ports: [{name: http, port: 80, targetPort: http}, {name: https, port: 443, targetPort: https}]
---
apiVersion: v1
kind: Service
metadata: {name: admission, namespace: edge}
spec:
  selector: {app: public}
  ports: [{port: 443, targetPort: webhook}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: edge}
data:
  global-auth-url: https://id.example.com/check
  whitelist-source-range: 192.0.2.0/24
  worker-shutdown-timeout: 2m
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tcp, namespace: edge}
data: {"5432": "default/absent:5432"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: public-admission}
webhooks:
  - name: validate.nginx.ingress.kubernetes.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: edge, name: admission}
    rules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}
