# Records from slices: merging, readiness, conflicts and bad input.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: a, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "Web.XCC.test."}, creationTimestamp: "2026-01-01T00:00:00Z"}
addressType: IPv4
endpoints:
  - {addresses: [10.0.0.1, 10.0.0.2, nonsense]}
  - {addresses: [10.0.0.9], conditions: {ready: false}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: b, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "web.xcc.test", tombolo.dev/dns-ttl: "5"}, creationTimestamp: "2026-01-02T00:00:00Z"}
addressType: IPv4
endpoints:
  - {addresses: [10.0.0.2]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: c, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "web.xcc.test"}, creationTimestamp: "2026-01-03T00:00:00Z"}
addressType: IPv6
endpoints:
  - {addresses: ["fd00::1"]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: d, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "web.xcc.test"}, creationTimestamp: "2026-01-04T00:00:00Z"}
addressType: FQDN
endpoints:
  - {addresses: [lb.example]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: e, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "*.lb.xcc.test"}, creationTimestamp: "2026-01-01T00:00:00Z"}
addressType: FQDN
endpoints:
  - {addresses: [One.Example., two.example]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: f, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "*.lb.xcc.test"}, creationTimestamp: "2026-01-02T00:00:00Z"}
addressType: IPv4
endpoints:
  - {addresses: [10.0.0.3]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: empty, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "empty.xcc.test"}}
addressType: IPv4
endpoints: []
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: outside, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "example.com"}}
addressType: IPv4
endpoints:
  - {addresses: [10.0.0.4]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: invalid, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "a..xcc.test"}}
addressType: IPv4
endpoints:
  - {addresses: [10.0.0.4]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: apex, annotations: {connectivity.tanzu.vmware.com/dns-hostname: "xcc.test"}}
addressType: FQDN
endpoints:
  - {addresses: [web.xcc.test]}
