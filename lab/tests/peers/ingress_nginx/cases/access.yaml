# Source lists, and `satisfy`.
configMap: {}
secrets:
  users: {auth: "jo:{PLAIN}secret"}
hosts:
  - host: allow.test
    annotations: {allowlist-source-range: "127.0.0.8/30, 127.0.0.20"}
    location: allow 127.0.0.8/30; allow 127.0.0.20; deny all;
    requests:
      - {send: / --interface 127.0.0.11, see: status 200 | web header x-real-ip 127.0.0.11}
      - {send: / --interface 127.0.0.20, see: status 200}
      - {send: / --interface 127.0.0.12, see: status 403 | no web *}
      - {send: / -H X-Forwarded-For:127.0.0.20 -H X-Real-IP:127.0.0.20, see: status 403}

  - host: both.test
    annotations: {whitelist-source-range: 127.0.0.8/30, denylist-source-range: 127.0.0.9}
    location: deny 127.0.0.9; allow 127.0.0.8/30; deny all;
    requests:
      - {send: / --interface 127.0.0.8, see: status 200}
      - {send: / --interface 127.0.0.9, see: status 403}
      - {send: /, see: status 403}

  - host: malformed.test
    annotations: {allowlist-source-range: office}
    location: return 503;
    requests:
      - {send: /, nginx: status 503, tombolo: status 500, why: A closed route answers 500}

  - host: all.test
    annotations: {satisfy: all, allowlist-source-range: 127.0.0.9, auth-type: basic, auth-secret: users, auth-realm: Shop}
    location: &guards |
      allow 127.0.0.9; deny all;
      auth_basic Shop; auth_basic_user_file users/auth; proxy_set_header Authorization "";
    requests:
      - {send: / --interface 127.0.0.9 -u jo:secret, see: status 200}
      - {send: / --interface 127.0.0.9, see: status 401}
      - {send: / -u jo:secret, see: status 403}

  - host: any.test
    annotations: {satisfy: any, allowlist-source-range: 127.0.0.9, auth-type: basic, auth-secret: users, auth-realm: Shop}
    server: satisfy any;
    location: *guards
    requests:
      - {send: / --interface 127.0.0.9, see: status 200}
      - {send: / --interface 127.0.0.9 -u jo:wrong, see: status 200 | no web header authorization *}
      - {send: / -u jo:secret, see: status 200}
      - {send: / -u jo:wrong, see: status 401}
      - {send: /, see: status 401}

  - host: any-denied.test
    annotations: {satisfy: any, denylist-source-range: 127.0.0.9, auth-type: basic, auth-secret: users, auth-realm: Shop}
    location: |
      satisfy any; deny 127.0.0.9;
      auth_basic Shop; auth_basic_user_file users/auth; proxy_set_header Authorization "";
    requests:
      - {send: / --interface 127.0.0.9 -u jo:secret, see: status 200}
      - {send: / --interface 127.0.0.9, see: status 401}
      - {send: /, see: status 401}

  - host: any-server.test
    annotations:
      satisfy: any
      auth-type: basic
      auth-secret: users
      auth-realm: Shop
      auth-url: http://auth.shop.svc.cluster.local/check
      auth-response-headers: X-User
    server: location = /_auth { include ask.conf; proxy_pass http://auth/check; }
    location: |
      satisfy any; include auth.conf;
      auth_request_set $user $upstream_http_x_user; proxy_set_header X-User $user;
      auth_basic Shop; auth_basic_user_file users/auth; proxy_set_header Authorization "";
    requests:
      - {send: / -u jo:secret -H X-User:root, see: status 200 | no auth * | no web header x-user *}
      - {send: / -H auth-header:X-User:al, see: status 200 | web header x-user al}
      - {send: / -H auth-status:403, see: status 401}
      - {send: / -H auth-status:401 -H auth-header:WWW-Authenticate:Bearer, see: status 401}
      - send: / -H auth-status:500
        see: status 500
        nginx: header www-authenticate *
        why: Only a 401 has a challenge

  - host: any-alone.test
    annotations: {satisfy: any, allowlist-source-range: 127.0.0.9}
    location: satisfy any; allow 127.0.0.9; deny all;
    requests:
      - {send: / --interface 127.0.0.9, see: status 200}
      - {send: /, see: status 403}

  - host: redirect.test
    annotations: {allowlist-source-range: 127.0.0.9, permanent-redirect: "https://new.test/"}
    location: allow 127.0.0.9; deny all; return 301 https://new.test/;
    requests:
      - {send: / --interface 127.0.0.9, see: status 301}
      - send: /
        nginx: status 301 | header location *
        tombolo: status 403
        why: Guards run before redirects
findings: [allowlist-source-range]
