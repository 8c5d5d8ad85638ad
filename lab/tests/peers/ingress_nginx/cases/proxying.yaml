configMap: {}
hosts:
  - host: size.test
    annotations: {proxy-body-size: 1k}
    location: client_max_body_size 1k;
    requests:
      - {send: / -d a, see: status 200}
      - {send: / --data-binary @2k, see: status 413 | no web *}
      - {send: "https:/// --data-binary @2m", see: status 413 | protocol HTTP/2 | no failed}
      - {send: / --data-binary @2k -H Transfer-Encoding:chunked, see: status 413 | no web *}

  - host: unlimited.test
    annotations:
      proxy-body-size: "0"
      proxy-http-version: "1.1"
      proxy-buffering: "on"
      proxy-buffer-size: 16k
      proxy-buffers-number: "8"
      proxy-busy-buffers-size: 32k
      proxy-max-temp-file-size: "0"
      client-body-buffer-size: 1m
      enable-rewrite-log: "true"
    location: client_max_body_size 0; proxy_buffering on;
    requests:
      - {send: / --data-binary @2m -H web-size:300000, see: web got POST / HTTP/1.1 | web body of 2097152 bytes | body of 300000 bytes}
      - {send: / --data-binary @2k -H Transfer-Encoding:chunked, see: web header content-length 2048}
      - send: / --data-binary @2m -H Transfer-Encoding:chunked
        see: web body of 2097152 bytes
        nginx: web header content-length 2097152
        tombolo: web header transfer-encoding chunked
        why: No more than 1 MiB of a request is buffered

  - host: streamed.test
    annotations: {proxy-request-buffering: "off", proxy-body-size: 4m}
    location: proxy_request_buffering off; client_max_body_size 4m;
    requests:
      - {send: / --data-binary @2m -H Transfer-Encoding:chunked, see: web header transfer-encoding chunked}
      - {send: / --data-binary @2k -H Transfer-Encoding:chunked -H Expect:100-continue, see: web header transfer-encoding chunked}

  - host: half-dead.test
    service: half-dead
    location: ""
    requests:
      - {send: "/[1-4] -d a", see: count 200 4}

  - host: no-retry.test
    service: half-dead-too
    annotations: {proxy-next-upstream: "off"}
    location: proxy_next_upstream off;
    requests:
      - {send: "/[1-2]", see: count 200 1 | count 502 1}

  - host: default-retry.test
    service: pool
    location: ""
    requests:
      - {send: / -H pool-status:502, see: pool calls 1}

  - host: status.test
    service: pool
    annotations: {proxy-next-upstream: error http_503 http_404}
    location: proxy_next_upstream error http_503 http_404;
    requests:
      - {send: / -H pool-status:503, see: status 503 | body from pool | pool endpoints 3}
      - {send: / -H pool-status:404, see: pool calls 3}
      - {send: / -H pool-status:500, see: pool calls 1}
      - {send: / -H pool-status:503 -X PUT -d a, see: pool calls 3 | pool body a}
      - {send: / -H pool-status:503 -d a, see: pool calls 1}
      - {send: / -H pool-status:503 -X PATCH -d a, see: pool calls 1}

  - host: tries.test
    service: pool
    annotations: {proxy-next-upstream: http_503 non_idempotent, proxy-next-upstream-tries: "5"}
    location: proxy_next_upstream http_503 non_idempotent; proxy_next_upstream_tries 5;
    requests:
      - {send: / -H pool-status:503 -d a, see: pool calls 5 | pool body a}

  - host: cookies.test
    annotations: {proxy-cookie-domain: inner.test shop.test, proxy-cookie-path: /v1/ /app/}
    location: proxy_cookie_domain inner.test shop.test; proxy_cookie_path /v1/ /app/;
    requests:
      - send: / -H 'web-header:Set-Cookie:a=1; Domain=Inner.test; Path=/v1/cart; Secure' -H 'web-header:Set-Cookie:b=/v1/; path=/v2/'
        see: header set-cookie a=1; Domain=shop.test; Path=/app/cart; Secure | header set-cookie b=/v1/; path=/v2/
      - {send: / -H 'web-header:Set-Cookie:a=1; domain=.inner.test', see: header set-cookie a=1; domain=*shop.test}
      - {send: / -H 'web-header:Set-Cookie:a=1; Domain=a.inner.test', see: header set-cookie *a.inner.test}

  - host: location.test
    annotations: {proxy-redirect-from: "http://inner.test/", proxy-redirect-to: "https://$host/app/"}
    location: proxy_redirect http://inner.test/ https://$host/app/;
    requests:
      - {send: "/ -H web-status:302 -H web-header:Location:http://inner.test/a?b", see: "header location https://location.test/app/a?b"}
      - {send: "/ -H 'web-header:Refresh:5; url=http://inner.test/a'", see: "header refresh 5; url=https://location.test/app/a"}
      - {send: "/ -H web-status:302 -H web-header:Location:http://other.test/", see: "header location http://other.test/"}
      - {send: / -H web-status:302 -H web-header:Location:/a, see: header location /a}

  - host: to-path.test
    annotations: {proxy-redirect-from: /, proxy-redirect-to: /app/}
    location: proxy_redirect / /app/;
    requests:
      - {send: / -H web-status:302 -H web-header:Location:/a, see: "header location http://to-path.test/app/a"}

  - host: websocket.test
    annotations: {limit-rate: "64", custom-http-errors: "503", connection-proxy-header: keep-alive}
    location: ""
    requests:
      - send: >-
          / -H Connection:Upgrade -H Upgrade:websocket
          -H web-status:101 -H web-header:Connection:upgrade -H web-header:Upgrade:websocket
        see: status 101 | web header upgrade websocket | body from the tunnel

  - host: grpc.test
    tls: true
    annotations: {backend-protocol: GRPC}
    location: include grpc.conf; grpc_pass grpc://web;
    requests:
      - {send: "https:///shop.Cart/Add -H Content-Type:application/grpc -H TE:trailers -d a", see: web got POST * HTTP/2.0}
