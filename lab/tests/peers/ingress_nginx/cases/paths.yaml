# Paths, hosts and headers.
configMap: {global-allowed-response-headers: "X-Frame-Options,X-Price"}
configMaps:
  headers: {X-Frame-Options: DENY, X-Price: $5}
  forbidden: {X-Other: a}
http: |
  geo $dollar { default "$"; }
hosts:
  - host: order.test
    paths: [/api, Exact /exact, ImplementationSpecific /start]
    more: [{service: other, paths: [/api/v2, /api]}]
    server: |
      include proxy.conf;
      location /api/ { proxy_pass http://web; }
      location = /api { proxy_pass http://web; }
      location /api/v2/ { proxy_pass http://other; }
      location = /api/v2 { proxy_pass http://other; }
      location = /exact { proxy_pass http://web; }
      location /start { proxy_pass http://web; }
    location: return 404;
    requests:
      - {send: /api, see: body from web}
      - {send: /api/v2/a, see: body from other}
      - {send: /api/v22, see: body from web}
      - {send: /apis, see: status 404}
      - {send: /API, see: status 404}
      - {send: /exact/, see: status 404}
      - {send: /started, see: status 200}
      - {send: /api//a/%63, see: web got GET /api//a/%63 *}
      - send: /api/a/./b/../c
        nginx: web got GET /api/a/./b/../c *
        tombolo: web got GET /api/a/c *
        why: A backend that does not resolve dots would see another path than the guards did
      - {send: //api/%76%32, see: other got GET //api/%76%32 *}
      - {send: /api/a%2Fb, see: web got GET /api/a%2Fb *}

  - host: regex.test
    annotations: {use-regex: "true"}
    paths: ["ImplementationSpecific /item/[0-9]+$"]
    more: [{service: other, paths: [/item, Exact /exact]}]
    server: |
      include proxy.conf;
      location ~* "^/item/[0-9]+$" { proxy_pass http://web; }
      location ~* "^/exact" { proxy_pass http://other; }
      location ~* "^/item" { proxy_pass http://other; }
    location: return 404;
    requests:
      - {send: /ITEM/12, see: body from web}
      - {send: /item/12a, see: body from other}
      - {send: /Items, see: body from other}
      - {send: /EXACTLY, see: body from other}
      - {send: /a/item/12, see: status 404}

  - host: groups.test
    annotations: {rewrite-target: /$2, x-forwarded-prefix: /app}
    paths: ["ImplementationSpecific /app(/|$)(.*)"]
    server: |
      location ~* "^/app(/|$)(.*)" {
        include proxy.conf; proxy_set_header X-Forwarded-Prefix /app;
        rewrite "(?i)/app(/|$)(.*)" /$2 break;
        proxy_pass http://web;
      }
    location: return 404;
    requests:
      - {send: "/app/a/b?c=%20d", see: "web got GET /a/b?c=%20d * | web header x-forwarded-prefix /app"}
      - {send: /APP, see: web got GET / *}
      - {send: /apple, see: status 404}
      - {send: /app/a%20b%3Fc%25d%23, see: web got GET /a%20b%3Fc%25d%23 *}
      - {send: /app/caf%C3%A9, see: web got GET /caf%C3%A9 *}
      - {send: /app/a%2Bb%40c%3Ad, see: web got GET /a+b@c:d *}
      - {send: /app/a%2Fb, see: web got GET /a/b *}
      - {send: /app/a//b/../c, see: web got GET /a/c *}
      - send: /app/a%0Ab
        nginx: web got GET /a *
        tombolo: web got GET /a%0Ab *
        why: Patterns see the escapes of control characters, and so do not stop at a line feed

  - host: letters.test
    annotations: {rewrite-target: /$1}
    paths: [ImplementationSpecific /café/(.*)]
    location: rewrite "(?i)/café/(.*)" /$1 break;
    requests:
      - {send: /caf%C3%A9/th%C3%A9, see: web got GET /th%C3%A9 *}

  - host: literal.test
    more:
      - service: other
        paths: [ImplementationSpecific /thé vert, ImplementationSpecific /@shop]
      - paths: [ImplementationSpecific /privé]
        annotations: {allowlist-source-range: 127.0.0.9}
    server: |
      location "/thé vert" { include proxy.conf; proxy_pass http://other; }
      location /@shop { include proxy.conf; proxy_pass http://other; }
      location /privé { allow 127.0.0.9; deny all; }
    location: ""
    requests:
      - {send: /th%C3%A9%20vert, see: body from other}
      - {send: /@shop, see: body from other}
      - {send: /priv%C3%A9, see: status 403}
      - send: /%40shop
        nginx: body from other | other *
        tombolo: body from web | web *
        why: A path matches in the spelling that browsers give it
      - {send: /priv%c3%a9, nginx: status 403, tombolo: status 400 | header server tombolo, why: Another spelling of a guarded path is refused}

  - host: whole.test
    annotations: {rewrite-target: /}
    paths: [/app]
    location: rewrite "(?i)/app" / break;
    requests:
      - {send: "/app/a/b?c", see: "web got GET /?c *"}
      - {send: /Apple, see: web got GET / *}

  - host: query.test
    annotations: {rewrite-target: "/index.php?page=$1"}
    paths: [ImplementationSpecific /(.*)]
    location: rewrite "(?i)/(.*)" /index.php?page=$1 break;
    requests:
      - {send: "/a/b?c=d", see: "web got GET /index.php?page=a/b&c=d *"}
      - {send: "/a%20b%26c", see: "web got GET /index.php?page=a%20b%26c *"}

  - host: url.test
    annotations: {rewrite-target: "https://new.test/$1"}
    paths: [ImplementationSpecific /old/(.*)]
    location: rewrite "(?i)/old/(.*)" https://new.test/$1 break;
    requests:
      - {send: "/old/a?b", see: "status 302 | header location https://new.test/a?b"}

  - host: same.test
    annotations: {rewrite-target: /app, x-forwarded-prefix: /app}
    paths: [ImplementationSpecific /app]
    location: ""
    requests:
      - {send: /app/a, see: web got GET /app/a * | no web header x-forwarded-prefix *}

  - host: main.test
    annotations: {server-alias: "alias.test, vhost.test"}
    more: [{service: other, paths: [/other]}]
    server: |
      server_name alias.test;
      location /other { include proxy.conf; proxy_pass http://other; }
    location: ""
    requests:
      - {send: "http://alias.test/", see: web header host alias.test}
      - {send: "http://alias.test/other", see: body from other}

  - host: vhost.test
    annotations: {upstream-vhost: inner.test}
    location: set $backend_host inner.test;
    requests:
      - {send: /, see: web header host inner.test | web header x-forwarded-host vhost.test}

  - host: "*.wild.test"
    service: other
    location: ""
    requests:
      - {send: "http://a.wild.test/", see: body from other}

  - host: known.wild.test
    paths: [/a]
    location: return 404;
    requests:
      - {send: /b, see: status 404}

  - host: headers.test
    annotations: {custom-headers: shop/headers, connection-proxy-header: close}
    location: |
      proxy_hide_header X-Frame-Options; add_header X-Frame-Options DENY always;
      add_header X-Price ${dollar}5 always;
      set $connection_header close;
    requests:
      - send: / -H web-header:X-Frame-Options:SAMEORIGIN -H web-status:404
        see: header x-frame-options DENY | header x-price $5 | web header connection close

  - host: forbidden.test
    annotations: {custom-headers: shop/forbidden}
    location: return 503;
    requests:
      - {send: /, nginx: status 503, tombolo: status 500, why: A closed route answers 500}
findings: [global-allowed-response-headers, vhost.test is the host of an Ingress]
