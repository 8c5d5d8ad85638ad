image:
  # No image is published. Build the Dockerfile, and name where you pushed it.
  repository: tombolo
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The first name labels what tombolo makes, so keep it first when you add another.
controllerNames: [tombolo.dev/gateway]

gatewayClass:
  # With auto, it is created if the cluster has Gateway API.
  create: auto
  name: tombolo
  # A ConfigMap of Service settings, in the release's namespace.
  parameters: ""

ingressClass:
  # Ingresses that name the class are served either way.
  create: true
  name: tombolo
  # Other classes whose Ingresses are served as this one's, on its address.
  aliases: []
  # Whether Ingresses that name no class belong to it.
  default: false
  # Whether Gateways may listen on its address.
  shared: false
  # A TLS Secret, as NAMESPACE/NAME.
  defaultCertificate: ""
  # A ConfigMap of Service settings, in the release's namespace.
  parameters: ""

# For taking over from ingress-nginx. `tombolo check --against-cluster --values` fills these in.
nginx:
  # Classes that route as ingress-nginx does, whatever their controller. By default, ingressClass.name if one of the next four is set.
  classes: []
  # Its ConfigMaps and its default backend's Service, each as NAMESPACE/NAME.
  configMap: ""
  tcpServices: ""
  udpServices: ""
  defaultBackend: ""
  # Keys of the ConfigMap to serve without, although they may restrict access and cannot be applied.
  ignoreKeys: []

# Settings for the Services of both classes, where a class names no ConfigMap of its own: type, annotations,
# loadBalancerClass, loadBalancerSourceRanges, externalTrafficPolicy, ipFamilyPolicy and ipFamilies.
service: {}

# This cluster's name among its peers. In a fleet, it must be the member's name on the hub.
clusterName: ""

# Failover for each request, between the gateways of several clusters. It needs clusterName.
peers:
  enabled: false
  # The port of the Service that peers call.
  port: 15443
  # Where peers reach that Service, each as HOST:PORT. By default its load balancer's addresses, or else its externalIPs.
  addresses: []
  # Also annotations, nodePort, externalIPs, loadBalancerClass, loadBalancerSourceRanges, externalTrafficPolicy,
  # ipFamilyPolicy and ipFamilies.
  service:
    type: LoadBalancer

policy:
  # Installs and upgrades the CRDs of TrafficPolicy, Peer and FleetService, unless something else has installed them.
  crds: true
  # The outside hosts, and Services of other namespaces, that policies and annotations may call. * matches any text.
  allowCallouts: []
  # A Secret in the release's namespace. Its key url names the Redis or Valkey in which replicas share rate limits.
  rateLimitStoreSecret: ""

# OpenShift chooses the pods' user itself, and wants one more permission. With auto, it is known by its API.
openShift: auto

# Read only these namespaces, through Roles. Empty means all. The fleet always reads all.
watchNamespaces: []
# Read Secrets only in these namespaces, through Roles. Empty means those that are watched and, without Kong, the release's.
secretNamespaces: []
# An existing Service, as NAMESPACE/NAME, in place of one for each Gateway. With Kong, its proxy Service.
# Without Kong its selector must reach the proxies, so install in its namespace.
publishService: ""

rbac:
  create: true
  # With false there are only Roles, so no class can be read: Ingresses are served, and Gateways are not.
  clusterRoles: true

# The controller streams the configuration to proxies and DNS servers, which then hold no credentials for the cluster.
feed:
  # With auto, it is on where the chart makes cluster roles. The controller must be allowed to create TokenReviews.
  enabled: auto
  # Whether the ServiceAccounts of fed pods keep their roles, for pods that still read the cluster. With auto they do until
  # an upgrade finds no such pod, and always under `helm template`, which cannot look.
  keepRoles: auto

# More flags for every role. Those that affect translation belong here, so that all roles agree.
args: []

shutdown:
  # How long your load balancer takes to notice a pod come or go. A new proxy is given this long before the next old one
  # stops, and from Kubernetes 1.30 an old one serves this much longer.
  loadBalancerSeconds: 30
  # The longest time to keep accepting while traffic moves away. This outlasts the Lease of a leader that died.
  delaySeconds: 20
  # The longest time to wait for requests in flight. The grace period is all three, and 5 s.
  drainSeconds: 15

# What each role's pods get, unless the role sets the same key.
pods:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 64Mi}
  # Also the group.
  runAsUser: 65532
  # For IRSA, set eks.amazonaws.com/role-arn under fleet.
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Or DoNotSchedule, to insist on an even spread over zones.
  zoneSpread: ScheduleAnyway
  # The disruption budget.
  maxUnavailable: 1

controller:
  enabled: true
  args: []

# It runs with the controller, unless Kong is the data plane.
proxy:
  args: []
  # Container ports, for a publishService whose target ports are names: {name: http, containerPort: 80}
  ports: []

dns:
  enabled: true
  args: []
  zones: [xcc.test, clusterset.local]
  # Zones in which the hostnames of routes are published. The fleet uses them too.
  routeZones: []
  # Whose annotated EndpointSlices are published. The fleet writes into the first, on each member.
  namespaces: [xcc-dns]
  # A fixed address, so that CoreDNS's block outlives a reinstall.
  clusterIP: ""
  # Adds a LoadBalancer Service for UDP and TCP, through which anyone may ask for the names of every zone.
  expose: false
  # That Service's settings: those of peers.service, but for nodePort.
  service: {}
  # The servers that the zones are delegated to, each as NAME, or NAME=IP if the name lies in one of them.
  nameServers: []

fleet:
  enabled: false
  args: []
  # Install and upgrade the hub's CRDs. They stay after an uninstall.
  crds: true
  # IAM roles that EKS objects may name, each as [NAMESPACE=]ARN.
  allowRoles: []
  # Also write the names in dns.routeZones as DNSEndpoints on the hub, for external-dns to publish.
  externalDns: false

# Either of the first two makes Kong the data plane. Kong itself is not installed.
kong:
  # As NAMESPACE/NAME.
  adminService: ""
  adminUrls: []
  # A Secret in the release's namespace, whose key `token` is the Admin API's token.
  tokenSecret: ""

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Labels for all three.
  labels: {}
