# For `promtool test rules`. In each case but the first, one alert fires and no other.
rule_files: [../../../charts/tombolo/files/alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'tombolo_route_requests_total{route="shop", upstream="web", status="200"}', values: 0+600x90}
      - {series: 'tombolo_route_requests_total{route="shop", upstream="web", status="404"}', values: 0+600x90}
      - {series: 'tombolo_route_requests_total{route="shop", upstream="web", status="503"}', values: 0+6x90}
      - {series: 'tombolo_route_failovers_total{route="shop", upstream="web"}', values: 0+600x90}
      - {series: 'tombolo_route_errors_total{route="shop", upstream="web", reason="connect_failed"}', values: 0+6x90}
      - {series: 'tombolo_proxy_peer_up{peer="west", pod="a"}', values: 0+0x90}
      - {series: 'tombolo_proxy_peer_up{peer="west", pod="b"}', values: 1+0x90}
      - {series: 'tombolo_certificate_expiry_timestamp_seconds{secret="shop/tls"}', values: 2592000+0x90}
      - {series: 'tombolo_proxy_spans_total{result="sent"}', values: 0+600x90}
      - {series: 'tombolo_leader{pod="a"}', values: 0+0x90}
      - {series: 'tombolo_leader{pod="b"}', values: 1+0x90}
      - {series: 'tombolo_write_queue{pod="a"}', values: 1+0x90}
      - {series: 'tombolo_feed_connected', values: 1+0x90}
    promql_expr_test:
      - &firing {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 80m}
  - interval: 1m
    input_series:
      - {series: 'tombolo_route_requests_total{route="shop", upstream="web", status="200"}', values: 0+600x90}
      - {series: 'tombolo_route_requests_total{route="shop", upstream="web", status="503"}', values: 0+60x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloRouteErrors"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_route_request_duration_seconds_bucket{route="shop", le="2.5"}', values: 0+300x90}
      - {series: 'tombolo_route_request_duration_seconds_bucket{route="shop", le="10.0"}', values: 0+600x90}
      - {series: 'tombolo_route_request_duration_seconds_bucket{route="shop", le="+Inf"}', values: 0+600x90}
      - {series: 'tombolo_route_request_duration_seconds_count{route="shop"}', values: 0+600x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloRouteSlow"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_route_errors_total{route="shop", reason="failed_closed"}', values: 0+1x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloRouteClosed"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_route_requests_total{route="shop", upstream="web", status="503"}', values: 0+2x90}
      - {series: 'tombolo_route_errors_total{route="shop", upstream="web", reason="no_endpoints"}', values: 0+2x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloBackendUnreachable"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_route_requests_total{route="shop", upstream="web", status="200"}', values: 0+600x90}
      - {series: 'tombolo_route_failovers_total{route="shop", upstream="web"}', values: 0+600x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloFailingOver"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_proxy_peer_up{peer="west"}', values: 0+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloPeerDown"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_certificate_expiry_timestamp_seconds{secret="shop/tls"}', values: 86400+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloCertificateExpiring"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_certificate_expiry_timestamp_seconds{secret="shop/tls"}', values: 60+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloCertificateExpired"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_route_requests_total{route="other", upstream="web", status="200"}', values: 0+600x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloRouteMetricsFull"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_proxy_spans_total{result="failed"}', values: 0+600x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloSpansLost"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_access_log_lines_dropped_total', values: 0+600x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloLogLinesLost"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_proxy_requests_total{gateway="web", code="2xx"}', values: 0+600x90}
      - {series: 'tombolo_proxy_requests_total{gateway="web", code="5xx"}', values: 0+60x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloGatewayErrors"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_proxy_upstream_endpoints{upstream="web", state="healthy"}', values: 0+0x90}
      - {series: 'tombolo_proxy_upstream_endpoints{upstream="web", state="unhealthy"}', values: 1+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloUpstreamDown"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_leader{role="controller"}', values: 0+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloNoLeader"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_leader', values: 1+0x90}
      - {series: 'tombolo_write_queue', values: 1+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloWritesStuck"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_translation_seconds_bucket{role="controller", le="1.6384"}', values: 0+0x90}
      - {series: 'tombolo_translation_seconds_bucket{role="controller", le="6.5536"}', values: 0+600x90}
      - {series: 'tombolo_translation_seconds_bucket{role="controller", le="+Inf"}', values: 0+600x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloConfigurationSlow"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_findings{reason="DNSConflict"}', values: 1+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloFindings"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_dns_resolver_lookups_total{result="failed"}', values: 0+600x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloDNSLookupsFailing"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_feed_connected', values: 0+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloFeedLost"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_kong_instances{state="behind"}', values: 1+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloKongBehind"}', value: 1}]}
  - interval: 1m
    input_series:
      - {series: 'tombolo_fleet_member_ready{member="east"}', values: 0+0x90}
    promql_expr_test:
      - {<<: *firing, exp_samples: [{labels: '{alertname="TomboloMemberNotReady"}', value: 1}]}
