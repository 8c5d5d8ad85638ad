# The suite `signals` reads the spans. Here no collector listens.
configMap:
  enable-opentelemetry: "true"
  opentelemetry-operation-name: $request_method $uri
  opentelemetry-trust-incoming-span: "false"
  otlp-collector-host: 127.0.0.1
  otlp-collector-port: "4317"
  otel-service-name: edge
  otel-sampler: TraceIdRatioBased
  otel-sampler-ratio: "1"
  otel-sampler-parent-based: "false"
flags: --otlp-endpoint http://127.0.0.1:4317 --trace-ratio 0
hosts:
  - host: traced.test
    location: ""
    requests:
      - send: &declined "/ -H 'traceparent: 00-0af7651916cd43dd8448eb211c80319d-00000000000000a1-00'"
        see: web header traceparent 00-*-01 | no web header traceparent 00-0af7651916cd43dd8448eb211c80319d-*
        alone: &why This nginx has no module for traces

  - host: trusting.test
    annotations: {opentelemetry-trust-incoming-span: "true", opentelemetry-operation-name: trusting}
    location: ""
    requests:
      - {send: *declined, see: web header traceparent 00-0af7651916cd43dd8448eb211c80319d-*-01, alone: *why}

  - host: untraced.test
    annotations: {enable-opentelemetry: "false"}
    location: ""
    requests:
      - {send: /, see: status 200 | no web header traceparent *}
