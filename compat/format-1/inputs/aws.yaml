# One cluster with a network of its own and all that can go with it, and one in its user's VPC.
apiVersion: v1
kind: Namespace
metadata: {name: own}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: own, namespace: own}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: infra
  namespace: own
  annotations: {cluster.x-k8s.io/managed-by: tombolo}
  ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: own, uid: "1"}]
spec:
  region: eu-west-1
  additionalTags: {team: shop}
  bastion: {enabled: true}
  controlPlaneLoadBalancer: {loadBalancerType: nlb}
  network: {vpc: {availabilityZoneUsageLimit: 1}}
---
apiVersion: v1
kind: Namespace
metadata: {name: guest}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: guest, namespace: guest}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: infra
  namespace: guest
  annotations: {cluster.x-k8s.io/managed-by: tombolo}
  ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: guest, uid: "2"}]
spec:
  region: eu-west-1
  network: $USERS_NETWORK
