# Prometheus rules. Give each target a label `role`, as the chart's ServiceMonitor does.
groups:
  - name: tombolo
    rules:
      - alert: TomboloGatewayErrors
        expr: |
          sum by (gateway) (rate(tombolo_proxy_requests_total{code="5xx"}[5m]))
            / sum by (gateway) (rate(tombolo_proxy_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gateway }} answers {{ $value | humanizePercentage }} of requests with 5xx"
          description: The proxy's log gives the reason of each error that it made itself.
      - alert: TomboloUpstreamDown
        expr: |
          sum by (upstream) (tombolo_proxy_upstream_endpoints{state="healthy"}) == 0
            and sum by (upstream) (tombolo_proxy_upstream_endpoints{state="unhealthy"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Every endpoint of {{ $labels.upstream }} fails its health check"
      - alert: TomboloNoLeader
        expr: max by (namespace, job, role) (tombolo_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} replica holds the Lease"
          description: Traffic flows, but status and the Gateways' EndpointSlices are not written.
      - alert: TomboloWritesStuck
        expr: min_over_time(tombolo_write_queue[10m]) > 0 and tombolo_leader == 1
        labels: {severity: warning}
        annotations:
          summary: The leader has had writes waiting for ten minutes
          description: Its log and the WriteFailed events say what the API server refuses.
      - alert: TomboloConfigurationSlow
        expr: histogram_quantile(0.99, sum by (le, role) (rate(tombolo_translation_seconds_bucket[10m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Changes take {{ $value | humanizeDuration }} to be translated"
      - alert: TomboloFindings
        expr: max by (reason) (tombolo_findings) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} objects have the problem {{ $labels.reason }}"
          description: Their events say more.
      - alert: TomboloDNSLookupsFailing
        expr: |
          sum(rate(tombolo_dns_resolver_lookups_total{result="failed"}[10m]))
            / sum(rate(tombolo_dns_resolver_lookups_total[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Most lookups of CNAME targets fail
      - alert: TomboloFeedLost
        expr: tombolo_feed_connected == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No controller feeds {{ $labels.pod }}, so it serves an old configuration"
          description: Its log says why.
      - alert: TomboloKongBehind
        expr: max by (namespace, job) (tombolo_kong_instances{state="behind"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Kong instances do not run the current configuration"
      - alert: TomboloMemberNotReady
        expr: tombolo_fleet_member_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The hub cannot use the member {{ $labels.member }}"
          description: "`kubectl get fleetmembers -A` gives the reason."
