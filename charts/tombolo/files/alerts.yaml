# Prometheus rules. Give each target a label `role`, as the chart's ServiceMonitor does.
groups:
  - name: tombolo
    rules:
      - alert: TomboloRouteErrors
        expr: |
          sum by (route) (rate(tombolo_route_requests_total{status=~"5.."}[5m]))
            / sum by (route) (rate(tombolo_route_requests_total[5m])) > 0.05
            and sum by (route) (rate(tombolo_route_requests_total[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} answers {{ $value | humanizePercentage }} of requests with 5xx"
          description: tombolo_route_errors_total has those that the proxy made, by reason. The rest are the backend's.
      - alert: TomboloRouteSlow
        expr: |
          histogram_quantile(0.95, sum by (le, route) (rate(tombolo_route_request_duration_seconds_bucket[5m]))) > 2.5
            and sum by (route) (rate(tombolo_route_request_duration_seconds_count[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One request in twenty to {{ $labels.route }} takes {{ $value | humanizeDuration }} or more"
          description: A request lasts until its response ends, so silence this for a route that streams.
      - alert: TomboloRouteClosed
        expr: sum by (route) (rate(tombolo_route_errors_total{reason="failed_closed"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} answers 500, as one of its guards cannot be applied"
          description: "`tombolo status` names the guard and the fix."
      - alert: TomboloBackendUnreachable
        expr: |
          sum by (upstream) (rate(tombolo_route_errors_total{reason=~"no_endpoints|no_cluster|connect_failed|connect_timeout|backend_tls"}[5m]))
            / sum by (upstream) (rate(tombolo_route_requests_total[5m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Most requests for {{ $labels.upstream }} reach no endpoint"
      - alert: TomboloFailingOver
        expr: |
          sum by (upstream) (rate(tombolo_route_failovers_total[5m]))
            / sum by (upstream) (rate(tombolo_route_requests_total[5m])) > 0.95
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Peers serve nearly all requests for {{ $labels.upstream }}"
          description: Unless this cluster is drained or has no weight, its own endpoints are failing.
      - alert: TomboloPeerDown
        expr: max by (namespace, job, peer) (tombolo_proxy_peer_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No proxy reaches the peer {{ $labels.peer }}"
          description: "`kubectl describe peer {{ $labels.peer }}` gives the reason."
      - alert: TomboloCertificateExpiring
        expr: 0 < min by (secret) (tombolo_certificate_expiry_timestamp_seconds) - time() < 14 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate in {{ $labels.secret }} expires in {{ $value | humanizeDuration }}"
      - alert: TomboloCertificateExpired
        expr: min by (secret) (tombolo_certificate_expiry_timestamp_seconds) <= time()
        labels: {severity: critical}
        annotations:
          summary: "The certificate in {{ $labels.secret }} has expired"
      - alert: TomboloRouteMetricsFull
        expr: sum by (namespace, job) (rate(tombolo_route_requests_total{route="other"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some routes have no metrics of their own, and so no alerts
          description: Raise --max-route-metrics.
      - alert: TomboloSpansLost
        expr: sum by (namespace, job) (rate(tombolo_proxy_spans_total{result!="sent"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Spans do not reach the collector
          description: The proxy's log says why they fail. If they are dropped, lower --trace-ratio.
      - alert: TomboloLogLinesLost
        expr: rate(tombolo_log_lines_dropped_total[5m]) > 0 or rate(tombolo_access_log_lines_dropped_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} logs faster than its output is read"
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
