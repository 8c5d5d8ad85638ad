# Applied to one cluster, and then exported from it.
apiVersion: v1
kind: Namespace
metadata: {name: real}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: texts, namespace: real}
data:
  "yes": "no"
  "y": "on"
  numbers: "0755"
  exponent: "1e3"
  grouped: "1_000"
  binary: "0b11"
  sexagesimal: "12:30:45"
  date: "2026-01-01"
  tilde: "~"
  equals: "="
  merge: "<<"
  empty: ""
  indented: "  a\n b\n\n"
  marker: "a\n---\nb"
  spaces: "a \n\tb\r\nc"
  unicode: "a\u0085b\u2028c\ufeff\u007f"
  long: "one two three four five six seven eight nine ten eleven  twelve thirteen fourteen fifteen sixteen # seventeen: "
---
apiVersion: v1
kind: Secret
metadata: {name: db, namespace: real}
stringData: {password: sample}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader, namespace: real}
rules: [{apiGroups: [""], resources: [pods], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader, namespace: real}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: default}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: real}
spec:
  type: NodePort
  selector: {app: web}
  ports: [{port: 80, targetPort: 3000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: real}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: echo-basic
          ports: [{containerPort: 3000}]
          resources: {requests: {cpu: 0.1}}
          env:
            - {name: PATH, value: /a}
            - {name: PATH, value: "$(PATH):/b"}
            - {name: MODE, value: "1"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once, namespace: real}
spec:
  suspend: true
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: once, image: echo-basic}]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: HTTPRoute
metadata: {name: web, namespace: real}
spec:
  parentRefs: [{name: shop, namespace: shop}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
