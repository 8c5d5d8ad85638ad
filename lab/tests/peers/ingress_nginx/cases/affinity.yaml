# nginx hashes a cookie that it makes of the request's ID. `-b ''` has curl return cookies.
configMap: {}
http: |
  map $cookie_ingresscookie$cookie_route $affinity_key { "" $request_id; default $cookie_ingresscookie$cookie_route; }
  map $cookie_ingresscookie$cookie_route $new_cookie { "" $name=$request_id$attributes; }
  map $http_user_agent $same_site { ~Chrome/[4-6][0-9]\. ""; default "; SameSite=None"; }
  map $cookie_ingresscookie$http_x_beta $side { "" sticky; default sticky-canary; }
  upstream sticky { hash $affinity_key consistent; include pool.servers; }
  upstream sticky-canary { hash $affinity_key consistent; include canary-pool.servers; }
hosts:
  - host: default.test
    service: pool
    tls: true
    annotations: {affinity: cookie, ssl-redirect: "false"}
    paths: [/shop]
    server: |
      set $name INGRESSCOOKIE;
      set $attributes "; Path=/shop; HttpOnly";
      if ($https) { set $attributes "; Path=/shop; Secure; HttpOnly"; }
    location: &sticky |
      add_header Set-Cookie $new_cookie always;
      add_header Strict-Transport-Security $hsts_over_tls always;
      proxy_pass http://sticky;
    requests:
      - {send: /shop, see: header set-cookie INGRESSCOOKIE=<id>; Path=/shop; HttpOnly}
      - {send: "https:///shop", see: header set-cookie *; Secure; HttpOnly}
      - {send: /shop -H pool-status:500 -H pool-header:Set-Cookie:a=1, see: header set-cookie a=1 | header set-cookie INGRESS*}
      - {send: "/shop/[1-20] -b ''", see: pool endpoints 1 | cookies 1}
      - {send: "/shop/[1-120]", see: pool endpoints 6 | cookies 120}

  - host: attributes.test
    service: pool
    annotations:
      affinity: cookie
      affinity-mode: persistent
      session-cookie-name: route
      session-cookie-path: /
      session-cookie-domain: attributes.test
      session-cookie-max-age: "600"
      session-cookie-samesite: Strict
      session-cookie-change-on-failure: "true"
    paths: [/shop]
    server: |
      set $name route;
      set $attributes "; Max-Age=600; Domain=attributes.test; Path=/; HttpOnly; SameSite=Strict";
    location: *sticky
    requests:
      - {send: /shop, see: header set-cookie route=<id>; Max-Age=600;*}
      - {send: "/shop/[1-20] -b ''", see: pool endpoints 1 | cookies 1}

  - host: expires.test
    annotations: {affinity: cookie, session-cookie-expires: "3600"}
    requests:
      - send: /
        see: header set-cookie INGRESSCOOKIE=<id>; Expires=<60 min>; Path=/; HttpOnly
        alone: Stock nginx has no variable for a time to come

  - host: none.test
    service: pool
    annotations:
      affinity: cookie
      session-cookie-secure: "true"
      session-cookie-samesite: None
      session-cookie-conditional-samesite-none: "true"
    server: set $name INGRESSCOOKIE; set $attributes "; Path=/; Secure; HttpOnly$same_site";
    location: *sticky
    requests:
      - {send: / -A Chrome/120.0, see: header set-cookie *; Secure; HttpOnly; SameSite=None}
      - {send: / -A Chrome/60.0, see: header set-cookie *; Secure; HttpOnly}

  - host: pattern.test
    service: pool
    annotations: {affinity: cookie, use-regex: "true"}
    paths: [ImplementationSpecific /shop/.*]
    server: set $name INGRESSCOOKIE; set $attributes "; Path=/shop/.*; HttpOnly";
    location: *sticky
    requests:
      - send: /shop/a
        nginx: header set-cookie *; Path=/shop/.*; HttpOnly
        tombolo: header set-cookie *; Path=/shop; HttpOnly
        why: No browser returns a cookie whose path is a pattern

  - host: canary.test
    service: pool
    annotations: {affinity: cookie}
    more:
      - service: canary-pool
        annotations: {canary: "true", canary-by-header: X-Beta, affinity-canary-behavior: sticky}
    server: set $name INGRESSCOOKIE; set $attributes "; Path=/; HttpOnly";
    location: add_header Set-Cookie $new_cookie always; proxy_pass http://$side;
    requests:
      - {send: / -H X-Beta:always -c jar, see: body from canary | header set-cookie *, alone: The cookie is for the next}
      - {send: "/[1-20] -b jar", see: canary calls 20 | canary endpoints 1 | cookies 0, alone: The cookie is tombolo's}
      - {send: "/[1-20] -b '' -H X-Beta:always", see: canary calls 20 | canary endpoints 1 | cookies 1}
      - {send: / -c jar, see: body from pool, alone: The cookie is for the next}
      - {send: / -b jar -H X-Beta:always, see: body from pool, alone: The cookie is tombolo's}

  - host: legacy.test
    service: pool
    annotations: {affinity: cookie}
    more:
      - service: canary-pool
        annotations: {canary: "true", canary-weight: "100", affinity-canary-behavior: legacy}
    location: proxy_pass http://canary-pool;
    requests:
      - {send: "/[1-12] -b ''", see: canary endpoints 3 | cookies 0}
