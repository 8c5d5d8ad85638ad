configMap: {}
secrets:
  users: {auth: "jo:{PLAIN}secret"}
http: |
  map $http_origin $listed_origin { ~*((https://shop\.test)|(https://[a-z0-9-]+\.shop\.test:8443))$ $http_origin; }
  map $cors_origin $cors_credentials { "" ""; default $credentials; }
  map $cors_origin $cors_methods { "" ""; default $methods; }
  map $cors_origin $cors_headers { "" ""; default $headers; }
  map $cors_origin $cors_exposed { "" ""; default $exposed; }
  map $cors_origin $cors_max_age { "" ""; default $max_age; }
  map $request_method:$cors_origin $cors_preflight_type { ~^OPTIONS:. "text/plain charset=UTF-8"; }
servers: |
  set $cors_origin *;
  set $credentials true;
  set $methods "GET, PUT, POST, DELETE, PATCH, OPTIONS";
  set $headers DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization;
  set $max_age 1728000;
hosts:
  - host: default.test
    annotations: {enable-cors: "true"}
    location: include cors.conf; proxy_hide_header Access-Control-Allow-Origin;
    requests:
      - {send: /, see: header access-control-allow-origin * | header access-control-allow-credentials true | no header vary *}
      - {send: "/ -H Origin:https://a.test -H web-status:500", see: status 500 | header access-control-max-age 1728000}
      - {send: "/ -H web-header:Access-Control-Allow-Origin:https://own.test", see: "no header * https://own.test"}
      - {send: "/ -X OPTIONS -H Origin:https://a.test -H Access-Control-Request-Method:PUT", see: status 204 | no web *}
      - {send: / -X OPTIONS, see: status 204 | no web *}

  - host: listed.test
    annotations:
      enable-cors: "true"
      cors-allow-origin: https://shop.test, https://*.shop.test:8443
      cors-allow-methods: GET, PUT
      cors-allow-headers: X-Token
      cors-expose-headers: X-Total, X-Page
      cors-allow-credentials: "false"
      cors-max-age: "60"
    location: |
      set $cors_origin $listed_origin;
      set $credentials ""; set $methods "GET, PUT"; set $headers X-Token; set $exposed "X-Total, X-Page"; set $max_age 60;
      include cors.conf;
    requests:
      - send: / -H Origin:https://SHOP.test
        see: header access-control-allow-origin https://SHOP.test | header access-control-expose-headers X-Total, X-Page
        <<: &varies {tombolo: header vary Origin, why: A cache must not give one origin the answer for another}
      - {send: "/ -X OPTIONS -H Origin:https://eu.shop.test:8443", see: status 204 | header access-control-max-age 60, <<: *varies}
      - {send: "/ -H Origin:https://a.b.shop.test:8443", see: no header access-control-*, <<: *varies}
      - {send: "/ -H Origin:https://eu.shop.test", see: no header access-control-*, <<: *varies}
      - {send: "/ -H Origin:https://shop.test.other.test", see: no header access-control-*, <<: *varies}
      - {send: "/ -X OPTIONS -H Origin:https://other.test", see: web got OPTIONS *, <<: *varies}
      - send: / -H Origin:https://other.test -H web-header:Access-Control-Allow-Origin:null
        see: header access-control-allow-origin null
        <<: *varies
      - send: / -H Origin:xhttps://shop.test
        nginx: header access-control-*
        tombolo: header vary Origin
        why: The whole origin must match, and not only its end

  - host: guarded.test
    annotations: {enable-cors: "true", auth-type: basic, auth-secret: users, auth-realm: Shop}
    location: include cors.conf; auth_basic Shop; auth_basic_user_file users/auth;
    requests:
      - {send: "/ -X OPTIONS -H Origin:https://a.test", see: status 204}
      - {send: "/ -H Origin:https://a.test", see: status 401 | header access-control-allow-origin *}

  - host: office.test
    annotations: {enable-cors: "true", allowlist-source-range: 127.0.0.9}
    location: include cors.conf; allow 127.0.0.9; deny all;
    requests:
      - {send: /, see: status 403 | header access-control-allow-origin *}
      - send: / -X OPTIONS
        nginx: status 204 | header content-type *
        tombolo: status 403
        why: Source lists come before all else

  - host: secure.test
    tls: true
    annotations: {enable-cors: "true"}
    location: include cors.conf; include to-https.conf;
    requests:
      - {send: /a, see: status 308 | header access-control-allow-origin *}
      - {send: /a -X OPTIONS, see: status 204}

  - host: off.test
    annotations: {enable-cors: "false", cors-allow-origin: "https://shop.test"}
    location: ""
    requests:
      - {send: "/ -X OPTIONS -H Origin:https://shop.test", see: web got OPTIONS * | no header access-control-*}
