configMap: {}
secrets:
  users: {auth: "jo:{PLAIN}secret"}
http: |
  map $cookie_beta $by_cookie { always canary; default web; }
  map $http_x_beta $by_header { always canary; never web; default $by_cookie; }
  map $http_x_beta $by_value { ~^yes$ canary; default $by_cookie; }
  map $http_x_beta $by_pattern { ~v[2-9] canary; default web; }
  map $cookie_beta $unless_never { never web; default canary; }
  split_clients $request_id $by_half { 50% canary; * web; }
  split_clients $request_id $by_twentieth { 5% canary; * web; }
hosts:
  - host: header.test
    more:
      - service: canary
        annotations: {canary: "true", canary-by-header: X-Beta, canary-by-cookie: beta}
    location: proxy_pass http://$by_header;
    requests:
      - {send: /, see: body from web}
      - {send: "/a?b -H X-Beta:always", see: "body from canary | canary got GET /a?b *"}
      - {send: / -b beta=always, see: body from canary}
      - {send: / -b beta=always -H X-Beta:never, see: body from web}
      - {send: / -b beta=always -H X-Beta:maybe, see: body from canary}
      - {send: / -b beta=never -H X-Beta:always, see: body from canary}

  - host: value.test
    more:
      - service: canary
        annotations:
          canary: "true"
          canary-by-header: X-Beta
          canary-by-header-value: "yes"
          canary-by-header-pattern: v2
          canary-by-cookie: beta
    location: proxy_pass http://$by_value;
    requests:
      - {send: / -H X-Beta:yes, see: body from canary}
      - {send: / -H X-Beta:always, see: body from web}
      - {send: / -H X-Beta:v2, see: body from web}
      - {send: / -H X-Beta:never -b beta=always, see: body from canary}

  - host: pattern.test
    more:
      - service: canary
        annotations: {canary: "true", canary-by-header: X-Beta, canary-by-header-pattern: "v[2-9]"}
    location: proxy_pass http://$by_pattern;
    requests:
      - {send: / -H X-Beta:app-v3.1, see: body from canary}
      - {send: / -H X-Beta:app-v1, see: body from web}

  - host: half.test
    more: [{service: canary, annotations: {canary: "true", canary-weight: "50"}}]
    location: proxy_pass http://$by_half;
    requests:
      - {send: "/[1-120]", see: web calls * | canary calls * | no mostly *, roughly: true}

  - host: total.test
    more: [{service: canary, annotations: {canary: "true", canary-weight: "50", canary-weight-total: "1000"}}]
    location: proxy_pass http://$by_twentieth;
    requests:
      - {send: "/[1-300]", see: mostly web | canary calls *, roughly: true}

  # The canary is behind the main Ingress's guard and rewrite, and its own are not read.
  - host: main.test
    annotations: {auth-type: basic, auth-secret: users, auth-realm: Shop, rewrite-target: /v1}
    more:
      - service: canary
        annotations: {canary: "true", canary-weight: "100", canary-by-cookie: beta, rewrite-target: /v2}
    location: |
      auth_basic Shop; auth_basic_user_file users/auth; proxy_set_header Authorization "";
      rewrite "(?i)/" /v1 break;
      proxy_pass http://$unless_never;
    requests:
      - {send: /, see: status 401}
      - {send: / -u jo:secret, see: canary got GET /v1 *}
      - {send: / -u jo:secret -b beta=never, see: body from web}

  - host: elsewhere.test
    more: [{service: canary, paths: [/beta], annotations: {canary: "true", canary-weight: "100"}}]
    location: ""
    requests:
      - {send: /beta, see: body from web}

  - host: empty.test
    more: [{service: empty, annotations: {canary: "true", canary-weight: "100"}}]
    location: ""
    requests:
      - {send: /, see: body from web}
findings: [shop/elsewhere-1]
