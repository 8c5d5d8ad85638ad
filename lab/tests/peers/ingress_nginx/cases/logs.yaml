configMap:
  allow-snippet-annotations: "true"
  annotations-risk-level: Critical
  skip-access-log-urls: /healthz
  log-format-upstream: $status request path=$uri
  log-format-escape-json: "true"
http: map $request_uri $is_logged { /healthz 0; default 1; }
servers: access_log /dev/stdout paths if=$is_logged;
hosts:
  - host: annotation.test
    annotations: {enable-access-log: "false"}
    location: access_log off;
    requests:
      - {send: /annotation, see: status 200}

  - host: snippet.test
    annotations:
      configuration-snippet: &snippet if ($http_user_agent ~ kube-probe) { access_log off; }
      server-snippet: &server location = /ping { access_log off; return 200 pong; }
    server: *server
    location: *snippet
    requests:
      - {send: /probed -A kube-probe/1.33, see: status 200}
      - {send: /ping, see: body pong}
      - {send: /visited, see: status 200}

  - host: plain.test
    location: ""
    requests:
      - {send: /healthz, see: status 200}
      - {send: /last, see: status 200}
logged: [/visited, /last]
