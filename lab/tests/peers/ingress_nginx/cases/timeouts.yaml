# Each would last longer than curl waits, or end in a 200, without its annotation.
configMap: {}
hosts:
  - host: connect.test
    service: unreachable
    annotations: {proxy-connect-timeout: "1", proxy-next-upstream: "off"}
    location: proxy_connect_timeout 1s;
    requests:
      - {send: / --max-time 4.5, see: status 504}

  - host: read.test
    annotations: {proxy-read-timeout: "1", proxy-next-upstream: "off"}
    location: proxy_read_timeout 1s;
    requests:
      - {send: / -H web-delay:10000, see: status 504}

  - host: send.test
    service: stalled
    annotations: {proxy-send-timeout: "1", proxy-body-size: "0", proxy-next-upstream: "off"}
    location: proxy_send_timeout 1s; client_max_body_size 0;
    requests:
      - {send: / --data-binary @24m, see: status 504}

  - host: next.test
    service: half-unreachable
    annotations: {proxy-connect-timeout: "1"}
    location: proxy_connect_timeout 1s;
    requests:
      - {send: "/[1-2] -d a --parallel --parallel-immediate", see: count 200 2}

  - host: within.test
    service: pool
    annotations: {proxy-next-upstream: http_503, proxy-next-upstream-timeout: "1"}
    location: proxy_next_upstream http_503; proxy_next_upstream_timeout 1s;
    requests:
      - {send: / -H pool-status:503 -H pool-delay:1100, see: status 503 | pool calls 1}
