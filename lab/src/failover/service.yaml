---
apiVersion: v1
kind: Service
metadata: {name: $SERVICE}
spec:
  selector: {app: $SERVICE}
  ports: [{port: 80, targetPort: 3000}]
---
apiVersion: tombolo.dev/v1alpha1
kind: FleetService
metadata: {name: $SERVICE}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: $SERVICE}
spec:
  replicas: 2
  selector: {matchLabels: {app: $SERVICE}}
  template:
    metadata: {labels: {app: $SERVICE}}
    spec:
      containers:
        - name: echo
          image: echo-basic
          # Its answers then tell which cluster they come from.
          env: [{name: POD_NAME, value: $CLUSTER}]
          readinessProbe: {httpGet: {path: /health, port: 3000}, periodSeconds: 1}
          # It would drop the requests that it has taken.
          lifecycle: {preStop: {sleep: {seconds: 1}}}
