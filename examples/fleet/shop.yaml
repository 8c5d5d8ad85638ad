# Apply to a hub. Every member of the namespace gets a backend and a route, and shop.fleet.test leads to those in
# which they work. Members need the Gateway of member.yaml, and to have joined with
# --kinds Deployment,Service,HTTPRoute.
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: Deployment
metadata:
  name: shop
spec:
  clusterSelector: {}
  namespace: default
  name: shop
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: shop
          image: registry.k8s.io/gateway-api/echo-basic:v1.5.1
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: Service
metadata:
  name: shop
spec:
  clusterSelector: {}
  namespace: default
  name: shop
  selector:
    app: shop
  ports:
    - name: http
      port: 80
      targetPort: 3000
---
apiVersion: components.eks.amazonaws.com/v1alpha1
kind: HTTPRoute
metadata:
  name: shop
spec:
  clusterSelector: {}
  namespace: default
  name: shop
  parentRefs:
    - name: edge
  hostnames: [shop.fleet.test]
  rules:
    - backendRefs:
        - name: shop
          port: 80
