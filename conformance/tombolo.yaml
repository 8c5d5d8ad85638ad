# tombolo as the conformance suite tests it: two replicas, each Gateway exposed through a Service.
apiVersion: v1
kind: Namespace
metadata:
  name: tombolo-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tombolo
  namespace: tombolo-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tombolo
rules:
  - apiGroups: ["", coordination.k8s.io, discovery.k8s.io, events.k8s.io, gateway.networking.k8s.io, networking.k8s.io]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceimports]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tombolo
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tombolo
subjects:
  - kind: ServiceAccount
    name: tombolo
    namespace: tombolo-system
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: gateway-conformance
spec:
  controllerName: tombolo.dev/gateway
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombolo
  namespace: tombolo-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tombolo
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tombolo
    spec:
      serviceAccountName: tombolo
      containers:
        - name: tombolo
          image: tombolo
          args:
            - run
            - --roles=gateway
            - --proxy-selector=app.kubernetes.io/name=tombolo
            - --probe-listen=0.0.0.0:9901
            - --allowed-addresses=10.246.0.0/24
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          readinessProbe:
            httpGet:
              path: /readyz
              port: 9901
            periodSeconds: 1
