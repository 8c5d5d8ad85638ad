service:
  # This keeps the client's address.
  externalTrafficPolicy: Local
  ipFamilyPolicy: PreferDualStack
  annotations:
    metallb.io/address-pool: default
shutdown:
  # MetalLB moves an address within seconds.
  loadBalancerSeconds: 10
