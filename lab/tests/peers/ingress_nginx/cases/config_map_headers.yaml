configMap:
  proxy-set-headers: ingress-nginx/for-backends
  add-headers: ingress-nginx/for-clients
  hide-headers: X-Powered-By,X-Runtime
  allow-backend-server-header: "true"
  server-tokens: "true"
  enable-underscores-in-headers: "true"
  generate-request-id: "false"
  proxy-add-original-uri-header: "true"
  large-client-header-buffers: 4 48k
  hsts: "false"
  use-gzip: "true"
  gzip-min-length: "1000"
  enable-brotli: "true"
  brotli-min-length: "1000"
configMaps:
  ingress-nginx/for-backends: {X-Edge: "edge-$host"}
  ingress-nginx/for-clients: {X-Frame-Options: DENY}
http: |
  underscores_in_headers on;
  large_client_header_buffers 4 48k;
  proxy_pass_header Server;
  proxy_hide_header X-Powered-By; proxy_hide_header X-Runtime; proxy_hide_header X-Frame-Options;
  gzip on; gzip_min_length 1000; gzip_vary on; gzip_proxied any;
servers: |
  set $backend_request_id $http_x_request_id;
  add_header X-Frame-Options DENY always;
hosts:
  - host: plain.test
    location: proxy_set_header X-Edge edge-$host; proxy_set_header X-Original-URI $request_uri;
    requests:
      - send: /a?b -H X_Under:1 -H X-Edge:own -H web-header:X-Runtime:1 -H web-header:X-Frame-Options:SAMEORIGIN
        see: >-
          web header x_under 1 | web header x-edge edge-plain.test | web header x-original-uri /a?b | no web header x-request-id *
          | header x-frame-options DENY | no header x-runtime * | header server backend
      - {send: "https:///", see: status 200 | no header strict-transport-security *}
      - {send: / -H @80k-of-headers, see: status 200}
      - {send: / --compressed -H Accept-Encoding:gzip -H web-size:2000, see: header content-encoding gzip | body of 2000 bytes}
      - {send: / --compressed -H Accept-Encoding:gzip -H web-size:900, see: no header content-encoding *}
      - {send: / -H Accept-Encoding:br -H web-size:2000, see: header content-encoding br, alone: Stock nginx has no Brotli}
      - send: / --data-binary @2m
        see: status 413 | header x-frame-options DENY
        tombolo: header server tombolo
        why: Each gives its own name
