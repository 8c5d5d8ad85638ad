# The controller and its rights, without CRDs: beside CAPA, those are CAPA's.
apiVersion: v1
kind: Namespace
metadata: {name: tombolo-aws-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tombolo-aws, namespace: tombolo-aws-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tombolo-aws}
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get, list, watch]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [awsclusters], verbs: [get, list, watch, update]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [awsclusters/status], verbs: [update]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [awsmachines], verbs: [list]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [awsclustercontrolleridentities], verbs: [get, create]}
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsclusterroleidentities, awsclusterstaticidentities]
    verbs: [get]
  # Its labels say which of Cluster API's contracts to follow.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [awsclusters.infrastructure.cluster.x-k8s.io]
    verbs: [get]
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tombolo-aws}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tombolo-aws}
subjects: [{kind: ServiceAccount, name: tombolo-aws, namespace: tombolo-aws-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tombolo-aws, namespace: tombolo-aws-system}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tombolo-aws, namespace: tombolo-aws-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tombolo-aws}
subjects: [{kind: ServiceAccount, name: tombolo-aws, namespace: tombolo-aws-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tombolo-aws, namespace: tombolo-aws-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: tombolo-aws}}
  template:
    metadata: {labels: {app.kubernetes.io/name: tombolo-aws}}
    spec:
      serviceAccountName: tombolo-aws
      containers:
        - name: manager
          # clusterctl refuses a name that has no registry.
          image: registry.example.com/tombolo-aws:0.1.0
          args: [run, "--admin-listen=0.0.0.0:9900"]
          envFrom: [{secretRef: {name: tombolo-aws-credentials, optional: true}}]
          ports: [{name: admin, containerPort: 9900}]
          livenessProbe: {httpGet: {path: /healthz, port: admin}}
          readinessProbe: {httpGet: {path: /readyz, port: admin}}
          resources: {requests: {cpu: 10m, memory: 64Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
