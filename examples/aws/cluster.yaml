# tombolo-aws makes the network and the load balancer, and CAPA the machines. Add a control plane and a
# MachineDeployment that use the two templates.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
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
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: demo-control-plane
spec:
  template:
    spec:
      instanceType: t3.large
      # Under managed-by, a machine gets only the groups named here. Their ids are in the AWSCluster's
      # status.networkStatus.securityGroups once it is ready.
      additionalSecurityGroups:
        - id: sg-REPLACE # demo-controlplane
        - id: sg-REPLACE # demo-node
        - id: sg-REPLACE # demo-lb
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: demo-worker
spec:
  template:
    spec:
      instanceType: t3.large
      # Under managed-by, a machine gets only the groups named here. Their ids are in the AWSCluster's
      # status.networkStatus.securityGroups once it is ready.
      additionalSecurityGroups:
        - id: sg-REPLACE # demo-node
        - id: sg-REPLACE # demo-lb
