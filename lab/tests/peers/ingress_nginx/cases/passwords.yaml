configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
secrets:
  users:
    auth: |
      # Every password is "secret".
      apr1:$apr1$saltsalt$LrttParrLPdxvgutaSXWJ0
      md5:$1$saltsalt$9xy1btjgzLYfb7hivXtC//
      sha256:$5$saltsalt$0IyaXrmV7.sGNS6tirgqHLqX/G.FBvgkYA.lpPdS5sA
      sha512:$6$saltsalt$TVLlQcbpFVof5W3Yz4DTP6gRstiNuHwwTt6GLc1E5n0U0aDehy0S5knV8wiOQSpT0Y77vwPZN.Pq.H91p5hVO1
      bcrypt:$2y$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW
      des:abNANd1rDfiNc
      sha:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=
      ssha:{SSHA}gVK8WC9YyFT1gMsQHTGCgT3sSv5zYWx0
      plain:{PLAIN}secret:with a comment
  map: {apr1: $apr1$saltsalt$LrttParrLPdxvgutaSXWJ0}
  blog/users: {auth: "jo:{PLAIN}secret"}
hosts:
  - host: file.test
    annotations: {auth-type: basic, auth-secret: users, auth-realm: Staff only}
    location: &password |
      auth_basic "Staff only"; auth_basic_user_file users/auth; proxy_set_header Authorization "";
    requests:
      - {send: /, see: status 401 | header www-authenticate Basic realm="Staff only"* | no web *}
      - {send: / -u apr1:wrong, see: status 401}
      - {send: / -u nobody:secret, see: status 401}
      - {send: "/ -u apr1:", see: status 401}
      - {send: / -H 'Authorization:Basic !', see: status 401}
      - {send: / -H 'Authorization:Bearer a', see: status 401}
      - {send: / -u apr1:secret, see: status 200 | no web header authorization *}
      - {send: / -u md5:secret, see: status 200, alone: &crypt This build of nginx has no crypt(3)}
      - {send: / -u sha256:secret, see: status 200, alone: *crypt}
      - {send: / -u sha512:secret, see: status 200, alone: *crypt}
      - {send: / -u bcrypt:secret, see: status 200, alone: *crypt}
      - {send: / -u des:secret, see: status 200, alone: *crypt}
      - {send: / -u sha:secret, see: status 200}
      - {send: / -u ssha:secret, see: status 200}
      - {send: / -u plain:secret, see: status 200}

  - host: map.test
    annotations: {auth-type: basic, auth-secret: shop/map, auth-secret-type: auth-map, auth-realm: Staff only}
    location: *password
    requests:
      - {send: / -u apr1:secret, see: status 200}
      - {send: / -u apr1:wrong, see: status 401}

  - host: passed-on.test
    annotations:
      auth-type: basic
      auth-secret: users
      configuration-snippet: &passed proxy_set_header Authorization $http_authorization; proxy_set_header X-User $remote_user;
    server: auth_basic ""; auth_basic_user_file users/auth;
    location: *passed
    requests:
      - {send: / -u apr1:secret, see: web header authorization Basic * | web header x-user apr1}

  - host: exchanged.test
    annotations:
      auth-type: basic
      auth-secret: users
      auth-url: http://auth.shop.svc.cluster.local/
      auth-response-headers: Authorization
    server: location = /_auth { include ask.conf; proxy_pass http://auth/; }
    location: |
      auth_basic ""; auth_basic_user_file users/auth; include auth.conf;
      auth_request_set $token $upstream_http_authorization; proxy_set_header Authorization $token;
    requests:
      - {send: / -u apr1:secret -H 'auth-header:Authorization:Bearer a', see: web header authorization Bearer a}
      - {send: / -u apr1:secret, see: status 200 | no web header authorization *}
      - {send: / -u apr1:wrong, see: status 401 | no auth *}

  - host: acme.test
    annotations: {auth-type: basic, auth-secret: users, auth-realm: Staff only}
    paths: [/, ImplementationSpecific /.well-known/acme-challenge/token]
    server: location /.well-known/acme-challenge/token { include proxy.conf; proxy_pass http://web; }
    location: *password
    requests:
      - {send: /.well-known/acme-challenge/token, see: status 200}
      - {send: /.well-known/acme-challenge/other, see: status 401}
      - {send: /.well-known/acme-challenge/token/../../../admin, see: status 401}

  - host: missing.test
    annotations: {auth-type: basic, auth-secret: missing}
    location: return 503;
    requests: &closed
      - {send: / -u jo:secret, nginx: status 503, tombolo: status 500, why: A closed route answers 500}

  - host: foreign.test
    annotations: {auth-type: basic, auth-secret: blog/users}
    location: return 503;
    requests: *closed

  - host: digest.test
    annotations: {auth-type: digest, auth-secret: users}
    requests:
      - {send: /, see: status 500 | no web *, alone: Stock nginx has no digest module}
findings: [shop/missing, shop/foreign, shop/digest]
