configMap:
  hsts: "true"
  hsts-max-age: "600"
  hsts-include-subdomains: "false"
  hsts-preload: "true"
  http-redirect-code: "301"
  no-tls-redirect-locations: /plain
  ssl-protocols: TLSv1.2
  ssl-ciphers: ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-ECDSA-CHACHA20-POLY1305
  ssl-reject-handshake: "true"
  use-http2: "false"
  keep-alive: "1"
http: |
  ssl_protocols TLSv1.2;
  ssl_ciphers ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-ECDSA-CHACHA20-POLY1305;
  ssl_reject_handshake on;
  keepalive_timeout 1s;
servers: http2 off; set $hsts "max-age=600; preload";
hosts:
  - host: secure.test
    tls: true
    paths: [/, /plain]
    server: ssl_reject_handshake off; location /plain { include proxy.conf; proxy_pass http://web; }
    location: if ($scheme = http) { return 301 https://$host$request_uri_without_slash; }
    requests:
      - send: https:///
        see: tls TLSv1.2 ECDHE-ECDSA-AES128-GCM-SHA256 | protocol HTTP/1.1 | header strict-transport-security max-age=600; preload
      - {send: "https:/// --tlsv1.3", see: failed}
      - {send: "https:/// --ciphers ECDHE-ECDSA-AES256-GCM-SHA384", see: failed}
      - {send: "https://unknown.test/", see: failed}
      - {send: /a, see: status 301}
      - {send: /plain/a, see: status 200}
      - {send: "/plain/[1-2] --rate 24/m", see: count 200 2 | reconnected}
