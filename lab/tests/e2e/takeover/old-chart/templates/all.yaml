{{- define "labels" -}}
{app.kubernetes.io/name: ingress-nginx, app.kubernetes.io/instance: ingress-nginx, app.kubernetes.io/component: controller}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: nginx
  labels: {{ include "labels" . }}
spec: {controller: k8s.io/ingress-nginx}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ingress-nginx-controller
  labels: {{ include "labels" . }}
data: {worker-shutdown-timeout: 1m30s}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ingress-nginx-tcp
  labels: {{ include "labels" . }}
data: {"9000": "default/web:80"}
---
apiVersion: v1
kind: Service
metadata:
  name: ingress-nginx-controller
  labels: {{ include "labels" . }}
spec:
  type: LoadBalancer
  selector: {{ include "labels" . }}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 443, targetPort: https}
    - {name: 9000-tcp, port: 9000, targetPort: 9000-tcp}
---
apiVersion: v1
kind: Service
metadata:
  name: ingress-nginx-controller-admission
  labels: {{ include "labels" . }}
spec:
  selector: {{ include "labels" . }}
  ports: [{name: https-webhook, port: 443, targetPort: webhook}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingress-nginx-controller
  labels: {{ include "labels" . }}
spec:
  replicas: 2
  selector:
    matchLabels: {{ include "labels" . }}
  template:
    metadata:
      labels: {{ include "labels" . }}
    spec:
      containers:
        - name: controller
          image: registry.k8s.io/ingress-nginx/controller:v1.15.1
          args:
            - /nginx-ingress-controller
            - --publish-service=$(POD_NAMESPACE)/ingress-nginx-controller
            - --controller-class=k8s.io/ingress-nginx
            - --ingress-class=nginx
            - --configmap=$(POD_NAMESPACE)/ingress-nginx-controller
            - --tcp-services-configmap=$(POD_NAMESPACE)/ingress-nginx-tcp
            - --validating-webhook=:8443
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 80}
            - {name: https, containerPort: 443}
            - {name: webhook, containerPort: 8443}
            - {name: 9000-tcp, containerPort: 9000}
          readinessProbe:
            tcpSocket: {port: 80}
          # In place of /wait-shutdown, as the lab runs no commands in hooks.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
# Nothing answers it, so no Ingress can be written while it exists.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: ingress-nginx-admission
webhooks:
  - name: validate.nginx.ingress.kubernetes.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 1
    clientConfig:
      service: {namespace: ingress-nginx, name: ingress-nginx-controller-admission}
    rules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}
