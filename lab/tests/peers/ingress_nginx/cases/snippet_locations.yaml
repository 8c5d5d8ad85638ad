# location, allow and deny.
configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
secrets:
  users: {auth: "jo:{PLAIN}secret"}
hosts:
  - host: kinds.test
    annotations:
      server-snippet: &kinds |
        location = /exact { return 200 exact; }
        location /prefix { return 200 prefix; }
        location /prefix/longer { return 200 longer; }
        location ^~ /static/ { return 200 dominant; }
        location ~ \.php$ { return 200 pattern; }
        location ~* \.(bak|old)$ { return 200 any-case; }
        location ~ ^/user/(\d+)$ { return 301 /users?id=$1; }
        location /internal { internal; }
    server: *kinds
    location: ""
    requests:
      - {send: /exact, see: body exact}
      - {send: /exact/, see: body from web}
      - {send: /prefixes, see: body prefix}
      - {send: /prefix/longer/a, see: body longer}
      - {send: /prefix/a.php, see: body pattern}
      - {send: /static/a.php, see: body dominant}
      - {send: /a.PHP, see: body from web}
      - {send: /a.BAK, see: body any-case}
      - {send: /user/7, see: "header location http://kinds.test/users?id=7"}
      - {send: /internal, see: status 404}

  - host: longest.test
    annotations:
      server-snippet: location /api { return 403; } location /docs { return 301 /docs/v2/; }
    paths: [/, /api/public, /docs/v2]
    server: |
      location /docs { return 301 /docs/v2/; }
      location /docs/v2/ { include proxy.conf; proxy_pass http://web; }
      location /api { return 403; }
      location /api/public/ { include proxy.conf; proxy_pass http://web; }
    location: ""
    requests:
      - {send: /api/private, see: status 403}
      - {send: /docs/v2/a, see: body from web}
      - {send: /docs/v1/a, see: status 301}
      - send: /api/public/a
        nginx: status 200 | header content-type * | body * | web *
        tombolo: status 403
        why: A location that guards is not hidden by a longer path of an Ingress

  - host: deny.test
    annotations:
      server-snippet: &deny |
        location ~* ^/actuator { deny all; }
        location /café { deny all; }
        location = /100% { deny all; }
        location /metrics { allow 127.0.0.9; deny all; return 200 metrics; }
    server: *deny
    location: ""
    requests:
      - {send: /actuator/env, see: status 403 | no web *}
      - {send: //ACTUATOR, see: status 403}
      - {send: /a/../%61ctuator, see: status 403}
      - {send: /%2Factuator, see: status 403}
      - {send: /caf%C3%A9/%FF, see: status 403}
      - {send: /100%25, see: status 403}
      - {send: /actuary, see: status 200}
      - {send: /metrics --interface 127.0.0.9, see: body metrics}
      - send: /metrics
        nginx: status 200 | header content-type * | body metrics
        tombolo: status 403
        why: Address rules come before return

  - host: addresses.test
    annotations:
      configuration-snippet: &addresses deny 127.0.0.9; allow 127.0.0.8/30; deny all;
    location: *addresses
    requests:
      - {send: / --interface 127.0.0.8, see: status 200}
      - {send: / --interface 127.0.0.9, see: status 403}
      - {send: /, see: status 403}

  - host: whole.test
    annotations: {server-snippet: allow 127.0.0.9; deny all;}
    more:
      - {paths: [/second]}
      - {paths: [/blog], namespace: blog}
    server: allow 127.0.0.9; deny all;
    location: ""
    requests:
      - {send: /second --interface 127.0.0.9, see: status 200}
      - {send: /second, see: status 403}
      - send: /blog
        nginx: status 403
        tombolo: status 200 | header content-type * | body * | web *
        why: A server-snippet reaches only the paths of its own namespace

  - host: nested.test
    annotations:
      configuration-snippet: &nested |
        location /admin { deny all; }
        location = /robots.txt { default_type text/plain; return 200 "Disallow: /"; }
        limit_except GET POST { deny all; }
    location: *nested
    requests:
      - {send: /admin/a, see: status 403}
      - {send: /robots.txt, see: "body Disallow: / | header content-type text/plain"}
      - {send: /a -d b, see: status 200}
      - {send: /a -X DELETE, see: status 403}

  - host: passes.test
    annotations:
      server-snippet: location /office { allow 127.0.0.9; deny all; proxy_pass http://upstream_balancer; }
    server: location /office { allow 127.0.0.9; deny all; include proxy.conf; proxy_pass http://web; }
    location: ""
    requests:
      - {send: /office --interface 127.0.0.9, see: web got GET /office *}
      - {send: /office, see: status 403}

  - host: guarded.test
    annotations:
      auth-type: basic
      auth-secret: users
      auth-realm: Shop
      server-snippet: &health location = /health { return 200 ok; }
    server: *health
    location: auth_basic Shop; auth_basic_user_file users/auth;
    requests:
      - send: /health
        nginx: status 200 | header content-type * | body ok
        tombolo: status 401 | header www-authenticate *
        why: Guards run before a snippet's locations
findings: [does not cover the paths of]
