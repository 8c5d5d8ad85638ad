# The least that `tombolo run --roles fleet` needs on its hub.
apiVersion: v1
kind: Namespace
metadata:
  name: tombolo-system
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tombolo-fleet, namespace: tombolo-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tombolo-fleet-hub}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [cluster.eks.amazonaws.com], resources: [ekss], verbs: [list, watch, get]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list, watch, get]}
  # These two are for blockOwnerDeletion, where the admission plugin OwnerReferencesPermissionEnforcement is on.
  - {apiGroups: [cluster.eks.amazonaws.com], resources: [ekss/finalizers], verbs: [update]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters/finalizers], verbs: [update]}
  # The wildcard covers the status of each kind too.
  - {apiGroups: [components.eks.amazonaws.com], resources: ["*"], verbs: [list, watch, patch]}
  - {apiGroups: [connectivity.tanzu.vmware.com], resources: [gatewaydns], verbs: [list, watch]}
  - {apiGroups: [connectivity.tanzu.vmware.com], resources: [gatewaydns/status], verbs: [patch]}
  - {apiGroups: [tombolo.dev], resources: [fleetmembers, placementrevisions], verbs: [list, watch, get, create, patch, delete]}
  - {apiGroups: [tombolo.dev], resources: [placements], verbs: [list, watch, patch]}
  - {apiGroups: [tombolo.dev], resources: [placements/status], verbs: [patch]}
  # Only for --fleet-external-dns.
  - {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints], verbs: [list, watch, get, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tombolo-fleet-hub}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tombolo-fleet-hub}
subjects:
  - {kind: ServiceAccount, name: tombolo-fleet, namespace: tombolo-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tombolo-fleet-hub, namespace: tombolo-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tombolo-fleet-hub, namespace: tombolo-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tombolo-fleet-hub}
subjects:
  - {kind: ServiceAccount, name: tombolo-fleet, namespace: tombolo-system}
