configMap:
  block-cidrs: 127.0.0.20/30
  block-user-agents: BadBot,~*scanner
  block-referers: ~spam\.test
  whitelist-source-range: 127.0.0.0/27
  denylist-source-range: 127.0.0.9
  global-auth-url: http://auth.shop.svc.cluster.local/global
  global-auth-response-headers: X-User
  global-auth-signin: https://login.test/?rd=$request_uri
  no-auth-locations: /open
  limit-req-status-code: "429"
  limit-conn-status-code: "420"
  allow-cross-namespace-resources: "true"
  annotation-value-word-blocklist: internal.test
  server-snippet: location = /blocked { return 410; }
  location-snippet: proxy_set_header X-Everywhere 1;
flags: --allow-callout auth.shop.svc --nginx-default-backend shop/fallback
secrets:
  blog/users: {auth: "jo:{PLAIN}secret"}
http: |
  map $http_user_agent $is_bad_agent { BadBot 1; ~*scanner 1; }
  map $http_referer $is_bad_referer { ~spam\.test 1; }
  limit_req_status 429; limit_req_zone $binary_remote_addr zone=minute:1m rate=1r/m;
  limit_conn_status 420; limit_conn_zone $binary_remote_addr zone=at_once:1m;
  deny 127.0.0.20/30;
servers: |
  if ($is_bad_agent) { return 403; }
  if ($is_bad_referer) { return 403; }
  location = /blocked { return 410; }
  location = /_auth { include ask.conf; proxy_pass http://auth/global; }
  location @signin { return 302 https://login.test/?rd=$request_uri; }
hosts:
  - host: global.test
    paths: [/, /open]
    server: location /open { include proxy.conf; proxy_set_header X-Everywhere 1; proxy_pass http://web; }
    location: |
      deny 127.0.0.9; allow 127.0.0.0/27; deny all;
      include auth.conf; error_page 401 = @signin;
      auth_request_set $user $upstream_http_x_user; proxy_set_header X-User $user;
      proxy_set_header X-Everywhere 1;
    requests:
      - {send: / -H auth-header:X-User:jo, see: auth got GET /global * | web header x-user jo | web header x-everywhere 1}
      - {send: /a -H auth-status:401, see: "header location https://login.test/?rd=/a"}
      - {send: /open/a, see: status 200 | no auth *}
      - {send: /blocked, see: status 410}
      - {send: / --interface 127.0.0.9, see: status 403}
      - {send: / --interface 127.0.0.40, see: status 403}
      - {send: / -A badbot, see: status 403}
      - {send: / -A BadBot/2, see: status 200}
      - {send: / -A 'A Scanner/2', see: status 403}
      - {send: "/ -e https://spam.test/a", see: status 403}
      - {send: "http://unknown.test/ -A BadBot", see: status 403}
      - {send: "http://unknown.test/ --interface 127.0.0.20", see: status 403}
      - {send: "http://unknown.test/blocked", see: status 410}

  - host: own.test
    annotations: {enable-global-auth: "false", allowlist-source-range: "127.0.0.40, 127.0.0.20"}
    location: deny 127.0.0.9; allow 127.0.0.40; allow 127.0.0.20; deny all; proxy_set_header X-Everywhere 1;
    requests:
      - {send: / --interface 127.0.0.40, see: status 200 | no auth *}
      - {send: /, see: status 403}
      - send: / --interface 127.0.0.20
        nginx: status 200 | header content-type * | body * | web *
        tombolo: status 403
        why: block-cidrs holds also where a path has a list of its own

  - host: limits.test
    annotations: {enable-global-auth: "false", limit-rpm: "1", limit-burst-multiplier: "1"}
    more:
      - paths: [/one]
        annotations: {enable-global-auth: "false", limit-connections: "1"}
    server: location /one { limit_conn at_once 1; proxy_pass http://web; }
    location: limit_req zone=minute burst=1 nodelay;
    requests:
      - {send: "/[1-3]", see: count 429 1}
      - {send: "/one/[1-2] --parallel --parallel-immediate -H web-delay:1000", see: count 420 1}

  - host: foreign.test
    annotations: {enable-global-auth: "false", auth-type: basic, auth-secret: blog/users, auth-realm: Blog}
    location: |
      auth_basic Blog; auth_basic_user_file blog/users/auth; proxy_set_header Authorization "";
      proxy_set_header X-Everywhere 1;
    requests:
      - {send: / -u jo:secret, see: status 200}
      - {send: /, see: status 401}

  - host: word.test
    annotations: {upstream-vhost: internal.test}
    requests:
      - {send: /, see: status 500, alone: ingress-nginx refuses the Ingress}
findings: [annotation-value-word-blocklist]
