configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
hosts:
  - host: copy.test
    annotations: {mirror-target: "http://mirror.shop.svc.cluster.local$request_uri"}
    server: |
      location = /_mirror { internal; proxy_set_header Host mirror.shop.svc.cluster.local; proxy_pass http://mirror$request_uri; }
    location: mirror /_mirror;
    requests:
      - send: /a%20b?c -H X-A:b
        see: body from web | mirror got GET /a%20b?c * | mirror header x-a b
        <<: &forwarded {tombolo: mirror header x-forwarded-*, why: Other servers get the X-Forwarded-* headers too}
      - {send: / -d a=b -H mirror-status:500, see: status 200 | web body a=b | mirror body a=b, <<: *forwarded}

  - host: bodiless.test
    annotations:
      mirror-target: http://mirror.shop.svc.cluster.local/sink
      mirror-host: shadow.test
      mirror-request-body: "off"
    server: |
      location = /_mirror {
        internal; proxy_set_header Host shadow.test; proxy_set_header Content-Length "";
        proxy_pass http://mirror/sink;
      }
    location: mirror /_mirror; mirror_request_body off;
    requests:
      - {send: /a -d a=b, see: web body a=b | mirror got POST /sink * | mirror header host shadow.test | no mirror body *, <<: *forwarded}

  - host: guarded.test
    annotations:
      mirror-target: http://mirror.shop.svc.cluster.local$request_uri
      rewrite-target: /v2
      denylist-source-range: 127.0.0.9
    server: |
      location = /_mirror { internal; proxy_set_header Host mirror.shop.svc.cluster.local; proxy_pass http://mirror$request_uri; }
    location: mirror /_mirror; deny 127.0.0.9; rewrite "(?i)/" /v2 break;
    requests:
      - {send: /refused --interface 127.0.0.9, see: status 403}
      - {send: /a, see: web got GET /v2 * | mirror got GET /a * | mirror calls 1, <<: *forwarded}

  - host: down.test
    annotations: {mirror-target: "http://dead.shop.svc.cluster.local/"}
    server: location = /_mirror { internal; proxy_pass http://dead/; }
    location: mirror /_mirror;
    requests:
      - {send: / -d a=b, see: status 200 | web body a=b}

  - host: secrets.test
    annotations:
      mirror-target: http://mirror.shop.svc.cluster.local/
      auth-url: http://auth.shop.svc.cluster.local/
      auth-response-headers: X-Token
      configuration-snippet: proxy_set_header X-Key secret;
    server: |
      location = /_auth { include ask.conf; proxy_pass http://auth/; }
      location = /_mirror { internal; proxy_set_header Host mirror.shop.svc.cluster.local; proxy_pass http://mirror/; }
    location: |
      mirror /_mirror; include auth.conf;
      auth_request_set $token $upstream_http_x_token; proxy_set_header X-Token $token;
      proxy_set_header X-Key secret;
    requests:
      - send: / -H auth-header:X-Token:secret
        see: web header x-token secret | web header x-key secret | mirror calls 1 | no mirror header * secret
        <<: *forwarded
