# The keys that are the defaults of annotations. ingress-nginx never applies the first two.
configMap:
  app-root: /app
  upstream-hash-by: $arg_user
  custom-http-errors: "404,502"
  disable-proxy-intercept-errors: "true"
  force-ssl-redirect: "true"
  ssl-redirect: "false"
  preserve-trailing-slash: "true"
  use-port-in-redirects: "true"
  relative-redirects: "true"
  limit-rate: "1"
  limit-rate-after: "64"
  load-balance: ewma
  service-upstream: "true"
  proxy-body-size: 1k
  proxy-buffering: "on"
  proxy-request-buffering: "off"
  proxy-http-version: "1.1"
  proxy-connect-timeout: "1"
  proxy-read-timeout: "1"
  proxy-send-timeout: "1"
  proxy-cookie-domain: inner.test shop.test
  proxy-cookie-path: /v1 /app
  proxy-redirect-from: http://inner.test/
  proxy-redirect-to: /app/
  proxy-next-upstream: http_503
  proxy-next-upstream-tries: "2"
  proxy-next-upstream-timeout: "30"
  retry-non-idempotent: "true"
flags: --nginx-default-backend shop/fallback
http: |
  absolute_redirect off;
  limit_rate 1k; limit_rate_after 64k;
  proxy_request_buffering off;
  proxy_read_timeout 1s; proxy_send_timeout 1s;
  proxy_cookie_domain inner.test shop.test; proxy_cookie_path /v1 /app;
  upstream by-time { least_time header; include uneven.servers; }
servers: |
  client_max_body_size 1k;
  proxy_buffering on;
  proxy_connect_timeout 1s;
  proxy_redirect http://inner.test/ /app/;
  proxy_next_upstream http_503 non_idempotent; proxy_next_upstream_tries 2;
  error_page 502 = @502;
  set $ingress_name dead; set $service_name dead;
  location @502 { include error.conf; proxy_set_header X-Code 502; proxy_pass http://fallback; }
hosts:
  - host: forced.test
    location: if ($scheme = http) { return 308 https://$host:443$request_uri; }
    requests:
      - {send: /a/, see: "header location https://forced.test:443/a/"}

  - host: plain.test
    tls: true
    annotations: &plain {force-ssl-redirect: "false"}
    location: proxy_pass http://cluster-ip;
    requests:
      - {send: /, see: status 200 | body from cluster-ip}
      - {send: /a --data-binary @2k, see: status 413}
      - {send: /a -d b -H Transfer-Encoding:chunked -H Expect:100-continue, see: cluster-ip header transfer-encoding chunked}
      - {send: /a -H cluster-ip-status:404, see: body from cluster-ip}
      - {send: /a -H cluster-ip-delay:10000, see: status 504}
      - {send: /a -H cluster-ip-size:50000, see: body of 50000 bytes}
      - {send: /a -H cluster-ip-size:300000 --max-time 1, see: timed out}
      - send: /a -H cluster-ip-header:Location:http://inner.test/b -H 'cluster-ip-header:Set-Cookie:a=1; Path=/v1; Domain=inner.test'
        see: header location /app/b | header set-cookie a=1; Path=/app; Domain=shop.test

  - host: pool.test
    service: pool
    annotations: {<<: *plain, proxy-request-buffering: "on", load-balance: round_robin}
    location: proxy_request_buffering on;
    requests:
      - {send: "/[1-6]?user=jo", see: pool endpoints 6}
      - {send: /a -H pool-status:503 -d b, see: pool calls 2}

  - host: uneven.test
    service: uneven
    annotations: *plain
    location: proxy_pass http://by-time;
    requests:
      - {send: "/[1-40]", see: mostly web, roughly: true}

  - host: dead.test
    service: dead
    annotations: *plain
    location: ""
    requests:
      - send: /a
        see: fallback header x-code 502
        tombolo: fallback header x-forwarded-*
        why: Other servers get the X-Forwarded-* headers too

  - host: unreachable.test
    service: unreachable
    annotations: *plain
    location: ""
    requests:
      - {send: /a --max-time 4.5, see: status 504}

  - host: stalled.test
    service: stalled
    annotations: {<<: *plain, proxy-body-size: "0", proxy-read-timeout: "60"}
    location: client_max_body_size 0; proxy_read_timeout 60s;
    requests:
      - {send: /a --data-binary @24m, see: status 504}
