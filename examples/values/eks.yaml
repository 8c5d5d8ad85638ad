# With the AWS Load Balancer Controller, 2.14 or later. Older ones find no targets, as they read Endpoints.
service:
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-type: external
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    # The default is internal.
    service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
    service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: deregistration_delay.timeout_seconds=120
shutdown:
  # A network load balancer can take minutes to switch targets.
  loadBalancerSeconds: 180
