configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
flags: --nginx-default-backend shop/fallback
hosts:
  - host: custom.test
    annotations: {custom-http-errors: "404,503", default-backend: errors, configuration-snippet: proxy_set_header X-Secret 1;}
    server: |
      set $ingress_name custom; set $service_name web;
      location @404 { include error.conf; proxy_set_header X-Code 404; proxy_pass http://errors; }
    location: proxy_intercept_errors on; error_page 404 = @404; proxy_set_header X-Secret 1;
    requests:
      - send: /a?b -H web-status:404 -H errors-status:410 -H Accept:application/json -H web-header:X-Own:a
        see: >-
          status 410 | body from errors | no header x-own * | errors got GET /?b * | errors header x-code 404
          | errors header x-format application/json | errors header x-original-uri /a?b | no errors header x-secret *
        <<: &forwarded {tombolo: "* header x-forwarded-*", why: Other servers get the X-Forwarded-* headers too}
      - {send: / -H web-status:404, see: status 200 | body from errors, <<: *forwarded}
      - {send: / -H web-status:404 -H errors-status:404, see: status 404 | errors calls 1, <<: *forwarded}
      - {send: / -H web-status:500, see: status 500 | body from web}
      - send: / -H web-status:404 -d a=b
        nginx: errors got POST / * | errors header content-length 3 | errors body a=b
        tombolo: errors got GET / * | errors header x-forwarded-*
        why: An error page is fetched by GET, as the body is gone by then

  - host: global.test
    service: dead
    annotations: {custom-http-errors: "403,502", denylist-source-range: 127.0.0.9}
    server: |
      set $ingress_name global; set $service_name dead;
      location @403 { include error.conf; proxy_set_header X-Code 403; proxy_pass http://fallback; }
      location @502 { include error.conf; proxy_set_header X-Code 502; proxy_pass http://fallback; }
    location: deny 127.0.0.9; proxy_intercept_errors on; error_page 403 = @403; error_page 502 = @502;
    requests:
      - {send: / -H fallback-status:502, see: status 502 | body from fallback | fallback header x-code 502, <<: *forwarded}
      - {send: / -H fallback-status:403 --interface 127.0.0.9, see: status 403 | fallback header x-code 403, <<: *forwarded}

  - host: spared.test
    annotations: {custom-http-errors: "413", default-backend: errors, disable-proxy-intercept-errors: "true", proxy-body-size: 1k}
    server: |
      set $ingress_name spared; set $service_name web;
      location @413 { include error.conf; proxy_set_header X-Code 413; proxy_pass http://errors; }
    location: client_max_body_size 1k; error_page 413 = @413;
    requests:
      - {send: / -H web-status:413, see: status 413 | body from web}
      - send: / -X GET --data-binary @2k -H errors-status:413
        see: status 413 | body from errors
        nginx: errors header content-length 0
        <<: *forwarded

  - host: empty.test
    service: empty
    annotations: {default-backend: errors}
    location: |
      proxy_set_header X-Code 503;
      proxy_set_header X-Format $http_accept;
      proxy_set_header X-Namespace shop;
      proxy_set_header X-Ingress-Name empty;
      proxy_set_header X-Service-Name empty;
      proxy_set_header X-Service-Port 80;
      proxy_pass http://errors;
    requests:
      - {send: "/a?b -d c", see: "status 200 | errors got POST /a?b * | errors header x-code 503"}

  - host: partial.test
    paths: [/a]
    location: proxy_pass http://fallback;
    requests:
      - {send: /b, see: fallback got GET /b *}
      - {send: "https://unknown.test/b", see: fallback got GET /b * | header strict-transport-security *}
