configMap:
  disable-access-log: "true"
  disable-http-access-log: "true"
  allow-snippet-annotations: "true"
  annotations-risk-level: Critical
  log-format-upstream: $status request path=$uri
hosts:
  - host: plain.test
    location: ""
    requests:
      - {send: /unlogged, see: status 200}

  - host: logged.test
    annotations: {configuration-snippet: access_log /dev/stdout;}
    location: access_log /dev/stdout paths;
    requests:
      - {send: /last, see: status 200}
logged: [/last]
