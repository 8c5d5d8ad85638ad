# An old manifest. `tombolo-aws plan --convert` prints it in today's form.
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
kind: AWSCluster
metadata:
  name: old
spec:
  region: eu-west-1
  controlPlaneLoadBalancer:
    scheme: Internet-facing
  networkSpec:
    vpc:
      cidrBlock: 10.1.0.0/16
    subnets:
      - {availabilityZone: eu-west-1a, cidrBlock: 10.1.0.0/24, isPublic: true}
      - {availabilityZone: eu-west-1a, cidrBlock: 10.1.1.0/24}
