# A class that is not nginx-like routes as Kubernetes defines, and the ConfigMap does not reach it.
class: tombolo
findings: [no class is nginx-like]
configMap: {proxy-read-timeout: "1", block-user-agents: ~curl, allow-snippet-annotations: "true"}
flags: --nginx-default-backend shop/fallback
hosts:
  - host: plain.test
    tls: true
    requests:
      - {send: /, see: status 200 | header server backend | no web header x-scheme *, alone: &ours This is not nginx's class}
      - {send: "https:///", see: status 200 | no header strict-transport-security *, alone: *ours}
      - {send: / --data-binary @2m, see: status 200, alone: *ours}
      - {send: / -H web-delay:1200, see: status 200, alone: *ours}
      - {send: /a//b/../%63 -H X_Under:1, see: web got GET /a/c * | web header x_under 1, alone: *ours}
      - {send: "http://unknown.test/", see: status 404 | no fallback *, alone: *ours}

  - host: paths.test
    annotations: {rewrite-target: /$1}
    paths: [ImplementationSpecific /app/(.*)]
    more: [{service: other, paths: [/docs/, Exact /exact]}]
    requests:
      - {send: /app/a, see: web got GET /a *, alone: *ours}
      - {send: /docs, see: body from other, alone: *ours}
      - {send: /DOCS/, see: status 404, alone: *ours}
      - {send: /exactly, see: status 404, alone: *ours}

  - host: "*.wild.test"
    service: other
    requests:
      - {send: "http://a.wild.test/", see: body from other, alone: *ours}

  - host: known.wild.test
    paths: [/a]
    requests:
      - {send: /b, see: body from other, alone: *ours}
