# tombolo-aws makes the network and the load balancer. machines.yaml follows once they are ready.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  clusterNetwork:
    pods: {cidrBlocks: [192.168.0.0/16]}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: demo}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSCluster, name: demo}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: demo
  annotations:
    cluster.x-k8s.io/managed-by: tombolo
spec:
  region: eu-west-1
  controlPlaneLoadBalancer:
    loadBalancerType: nlb
