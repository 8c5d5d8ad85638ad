# TLS from the client.
configMap: {}
hosts:
  - host: ciphers.test
    tls: true
    annotations: {ssl-ciphers: "ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-ECDSA-AES128-GCM-SHA256"}
    server: ssl_ciphers ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-ECDSA-AES128-GCM-SHA256;
    location: ""
    requests:
      - {send: &both "https:/// --tls-max 1.2 --ciphers AESGCM:CHACHA20", see: tls TLSv1.2 ECDHE-ECDSA-CHACHA20-POLY1305}
      - {send: "https:/// --tls-max 1.2 --ciphers ECDHE-ECDSA-AES256-GCM-SHA384", see: failed}
      - {send: "https:///", see: tls TLSv1.3 | certificate site}

  - host: order.test
    tls: true
    annotations:
      ssl-ciphers: ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-ECDSA-AES128-GCM-SHA256
      ssl-prefer-server-ciphers: "false"
    server: ssl_ciphers ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-ECDSA-AES128-GCM-SHA256; ssl_prefer_server_ciphers off;
    location: ""
    requests:
      - {send: *both, see: tls TLSv1.2 ECDHE-ECDSA-AES128-GCM-SHA256}

  - host: passthrough.test
    annotations: {ssl-passthrough: "true", denylist-source-range: 127.0.0.9}
    more: [{service: other, paths: [/other]}]
    location: proxy_pass https://web;
    requests:
      - send: https:///other --cert alice.crt --key alice.key
        see: certificate backend | body from web | web certificate | web sni passthrough.test | no web header x-forwarded-*
        alone: &in-front ingress-nginx passes TLS through in front of nginx
      - {send: "https:/// --interface 127.0.0.9", see: failed | no web *, alone: *in-front}
      - {send: /, see: status 200 | web tls *}
