# An nginx-like class without --nginx-configmap gains none of ingress-nginx's defaults. The ConfigMap
# is there, as before a move.
configMaps:
  ingress-nginx/controller: {proxy-read-timeout: "1", block-user-agents: ~curl}
hosts:
  - host: plain.test
    tls: true
    annotations: {ssl-redirect: "false"}
    requests:
      - {send: "https:///", see: status 200 | no header strict-transport-security *, alone: &ours These are tombolo's own defaults}
      - {send: / --data-binary @2m, see: status 200 | web body of 2097152 bytes, alone: *ours}
      - {send: / -H web-delay:1200, see: status 200, alone: *ours}
      - {send: / -H X_Under:1, see: web header x_under 1 | header server backend, alone: *ours}
      - {send: / -d a -H Transfer-Encoding:chunked, see: web header transfer-encoding chunked, alone: *ours}

  - host: annotated.test
    tls: true
    annotations: {rewrite-target: /, proxy-body-size: 1k}
    paths: [/app]
    requests:
      - {send: /app, see: status 308, alone: *ours}
      - {send: "https:///Apple", see: web got GET / *, alone: *ours}
      - {send: "https:///app --data-binary @2k", see: status 413, alone: *ours}

  - host: snippet.test
    annotations: {configuration-snippet: deny all;}
    requests:
      - {send: /, see: status 500, alone: *ours}
findings: [shop/snippet]
