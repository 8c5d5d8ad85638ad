configMap: {}
secrets:
  ca: {ca.crt: "@ca.crt"}
  revoking: {ca.crt: "@ca.crt", ca.crl: "@ca.crl"}
servers: ssl_client_certificate ca.crt;
hosts:
  - host: required.test
    tls: true
    annotations: {auth-tls-secret: shop/ca}
    server: ssl_verify_client on;
    location: &told include certificate.conf; include to-https.conf;
    requests:
      - send: https:/// --cert alice.crt --key alice.key
        see: status 200 | web header ssl-client-verify SUCCESS | web header ssl-client-subject-dn CN=alice,* | no web header ssl-client-cert *
      - {send: "https:/// --cert alice.crt --key alice.key --http1.1 -H ssl-client-subject-dn:CN=root", see: no web header * CN=root}
      - {send: "https:/// --cert near.crt --key near.key", see: "status 200 | web header ssl-client-issuer-dn CN=first,*"}
      - send: https:/// --cert far.crt --key far.key
        see: status 400 | no web *
        <<: &hsts {tombolo: header strict-transport-security *, why: A refusal of a certificate has HSTS too}
      - {send: "https:/// --cert stranger.crt --key stranger.key", see: status 400 | no web *, <<: *hsts}
      - {send: "https:///", see: status 400 | no web *, <<: *hsts}
      - {send: /a, see: status 308}
      - {send: "https://off.test/ -H Host:required.test", see: status 421 | no web *, <<: *hsts}

  - host: deep.test
    tls: true
    annotations: {auth-tls-secret: shop/ca, auth-tls-verify-depth: "2", auth-tls-pass-certificate-to-upstream: "true"}
    server: ssl_verify_client on; ssl_verify_depth 2;
    location: include certificate.conf; proxy_set_header ssl-client-cert $ssl_client_escaped_cert;
    requests:
      - {send: "https:/// --cert far.crt --key far.key", see: status 200 | web header ssl-client-cert -----BEGIN%20CERTIFICATE-----%0A*}

  - host: revoking.test
    tls: true
    annotations: {auth-tls-secret: shop/revoking, auth-tls-error-page: "https://help.test/certificates"}
    server: ssl_verify_client on; ssl_crl ca.crl; error_page 495 496 = https://help.test/certificates;
    location: *told
    requests:
      - {send: "https:/// --cert alice.crt --key alice.key", see: status 200}
      - {send: "https:/// --cert revoked.crt --key revoked.key", see: status 302 | no web *, <<: *hsts}
      - {send: "https:///", see: "status 302 | header location https://help.test/certificates", <<: *hsts}

  - host: optional.test
    tls: true
    annotations: {auth-tls-secret: shop/ca, auth-tls-verify-client: optional}
    server: ssl_verify_client optional;
    location: *told
    requests:
      - {send: "https:/// --cert alice.crt --key alice.key", see: web header ssl-client-verify SUCCESS}
      - {send: "https:/// -H ssl-client-verify:SUCCESS -H ssl-client-subject-dn:CN=root", see: web header ssl-client-verify NONE}
      - {send: "https:/// --cert stranger.crt --key stranger.key", see: status 400, <<: *hsts}

  - host: unchecked.test
    tls: true
    annotations: {auth-tls-secret: shop/ca, auth-tls-verify-client: optional_no_ca}
    server: ssl_verify_client optional_no_ca;
    location: *told
    requests:
      - {send: "https:/// --cert alice.crt --key alice.key", see: web header ssl-client-verify SUCCESS}
      - {send: "https:///", see: web header ssl-client-verify NONE}
      - send: https:/// --cert stranger.crt --key stranger.key
        see: status 200 | web header ssl-client-subject-dn CN=alice,* | web header ssl-client-verify FAILED:*

  - host: off.test
    tls: true
    annotations: {auth-tls-secret: shop/ca, auth-tls-verify-client: "off"}
    location: *told
    requests:
      - send: https:/// --cert stranger.crt --key stranger.key
        see: status 200
        nginx: web header ssl-client-verify NONE
        why: A host that asks for no certificate says nothing of one

  - host: subject.test
    tls: true
    annotations: {auth-tls-secret: shop/ca, auth-tls-verify-client: optional_no_ca, auth-tls-match-cn: "CN=(alice|carol)"}
    server: |
      ssl_verify_client optional_no_ca;
      if ($ssl_client_s_dn !~ "CN=(alice|carol)") { return 403; }
    location: *told
    requests:
      - {send: "https:/// --cert alice.crt --key alice.key", see: status 200}
      - {send: "https:/// --cert bob.crt --key bob.key", see: status 403}
      - {send: "https:///", see: status 403}
      - {send: /, nginx: status 403, tombolo: status 308 | header location *, why: Plain HTTP is redirected}
      - send: https:/// --cert stranger.crt --key stranger.key
        nginx: status 200 | header content-type * | body * | web *
        tombolo: status 403
        why: Anybody can write any subject into a certificate that is not verified

  - host: whole.test
    tls: true
    annotations: {auth-tls-secret: shop/ca, ssl-redirect: "false"}
    paths: [/private]
    more:
      - annotations: {ssl-redirect: "false", auth-url: "http://auth.shop.svc.cluster.local/check"}
    server: |
      ssl_verify_client on;
      location = /_auth { include ask.conf; include certificate.conf; proxy_pass http://auth/check; }
      location /private { include proxy.conf; proxy_pass http://web; }
    location: include certificate.conf; auth_request /_auth;
    requests:
      - {send: "https:///", see: status 400 | no auth *, <<: *hsts}
      - {send: "https:/// --cert bob.crt --key bob.key", see: "status 200 | auth header ssl-client-subject-dn CN=bob,*"}
      - send: /private
        nginx: status 200 | header content-type * | body * | web *
        tombolo: status 308 | header location https://whole.test/private
        why: Plain HTTP is no way round a certificate

  - host: missing.test
    tls: true
    annotations: {auth-tls-secret: shop/missing}
    location: return 403;
    requests:
      - {send: "https:///", nginx: status 403, tombolo: status 500, why: A closed route answers 500}
findings: [shop/missing]
