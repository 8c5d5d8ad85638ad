configMap: {}
secrets:
  ca: {ca.crt: "@ca.crt"}
  other-ca: {ca.crt: "@other-ca.crt"}
  identity: {ca.crt: "@ca.crt", tls.crt: "@alice.crt", tls.key: "@alice.key"}
hosts:
  - host: https.test
    annotations: {backend-protocol: HTTPS}
    location: proxy_pass https://web;
    requests:
      - {send: /, see: status 200 | web tls * | no web sni * | no web certificate}

  - host: grpcs.test
    tls: true
    annotations: {backend-protocol: GRPCS}
    location: include grpc.conf; grpc_pass grpcs://web;
    requests:
      - {send: "https:///shop.Cart/Add -H Content-Type:application/grpc -H TE:trailers -d a", see: web tls * | web got POST * HTTP/2.0}

  - host: auto.test
    tls: true
    annotations: {backend-protocol: AUTO_HTTP, ssl-redirect: "false"}
    location: proxy_pass $scheme://web;
    requests:
      - {send: /, see: status 200 | no web tls *}
      - {send: "https:///", see: status 200 | web tls *}

  - host: verified.test
    annotations: &verified
      backend-protocol: HTTPS
      proxy-ssl-secret: shop/identity
      proxy-ssl-verify: "on"
      proxy-ssl-name: backend.test
      proxy-ssl-protocols: TLSv1.2 TLSv1.3
    server: proxy_ssl_trusted_certificate ca.crt; proxy_ssl_name backend.test;
    location: &verify |
      proxy_ssl_verify on; proxy_ssl_certificate alice.crt; proxy_ssl_certificate_key alice.key;
      proxy_pass https://web;
    requests:
      - {send: /, see: status 200 | web certificate | no web sni *}

  - host: named.test
    annotations: {<<: *verified, proxy-ssl-server-name: "on"}
    server: proxy_ssl_trusted_certificate ca.crt; proxy_ssl_name backend.test; proxy_ssl_server_name on;
    location: *verify
    requests:
      - {send: /, see: status 200 | web sni backend.test}

  - host: wrong-name.test
    annotations: {<<: *verified, proxy-ssl-name: other.test}
    server: proxy_ssl_trusted_certificate ca.crt; proxy_ssl_name other.test;
    location: *verify
    requests: &refused
      - {send: /, see: status 502 | no web *}

  - host: wrong-authority.test
    annotations: {<<: *verified, proxy-ssl-secret: shop/other-ca}
    server: proxy_ssl_trusted_certificate other-ca.crt; proxy_ssl_name backend.test;
    location: *verify
    requests: *refused

  - host: shallow.test
    annotations: {<<: *verified, proxy-ssl-verify-depth: "0"}
    server: proxy_ssl_trusted_certificate ca.crt; proxy_ssl_name backend.test; proxy_ssl_verify_depth 0;
    location: *verify
    requests: *refused

  - host: narrow.test
    annotations:
      backend-protocol: HTTPS
      proxy-ssl-secret: shop/other-ca
      proxy-ssl-protocols: TLSv1.2
      proxy-ssl-ciphers: ECDHE-ECDSA-CHACHA20-POLY1305
    location: proxy_ssl_protocols TLSv1.2; proxy_ssl_ciphers ECDHE-ECDSA-CHACHA20-POLY1305; proxy_pass https://web;
    requests:
      - {send: /, see: status 200 | web tls TLSv1_2 *CHACHA20*}

  - host: version.test
    annotations: {backend-protocol: HTTPS, proxy-ssl-secret: shop/ca}
    location: proxy_ssl_protocols TLSv1.2; proxy_pass https://web;
    requests:
      - {send: /, nginx: web tls TLSv1_2 *, tombolo: web tls TLSv1_3 *, why: TLS 1.3 is offered unless it is ruled out}

  - host: no-secret.test
    annotations: {backend-protocol: HTTPS, proxy-ssl-verify: "on"}
    location: proxy_pass https://web;
    requests:
      - send: /
        nginx: status 200 | header content-type * | body * | web *
        tombolo: status 500
        why: A check that is asked for and cannot be made closes the route
findings: [shop/no-secret]
