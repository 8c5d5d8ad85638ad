configMap: {}
http: |
  geo $is_exempt { 127.0.0.8/30 1; }
  map $is_exempt $counted { 1 ""; default $binary_remote_addr; }
  limit_req_zone $binary_remote_addr zone=minute:1m rate=2r/m;
  limit_req_zone $binary_remote_addr zone=second:1m rate=1r/s;
  limit_req_zone $counted zone=allowlist:1m rate=1r/m;
  limit_req_zone $counted zone=whitelist:1m rate=1r/m;
  limit_req_zone $binary_remote_addr zone=guarded:1m rate=1r/m;
  limit_conn_zone $binary_remote_addr zone=at_once:1m;
secrets:
  users: {auth: "jo:{PLAIN}secret"}
hosts:
  - host: minute.test
    annotations: {limit-rpm: "2"}
    paths: [/, /second]
    more: [{paths: [/free]}]
    server: location /free { include proxy.conf; proxy_pass http://web; }
    location: limit_req zone=minute burst=10 nodelay;
    requests:
      - {send: "/[1-14]", see: count 200 11 | count 503 3}
      - {send: /second, see: status 503 | no header retry-after * | no web *}
      - {send: /free, see: status 200}
      - {send: / --interface 127.0.0.9, see: status 200}

  - host: second.test
    annotations: {limit-rps: "1", limit-burst-multiplier: "2"}
    location: limit_req zone=second burst=2 nodelay;
    requests:
      - {send: "/[1-3]", see: count 200 3}
      - {send: "/[1-30] --interface 127.0.0.9", see: status 200 | status 503, roughly: true}

  - host: allowlist.test
    annotations: {limit-rpm: "1", limit-burst-multiplier: "2", limit-allowlist: 127.0.0.8/30}
    location: limit_req zone=allowlist burst=2 nodelay;
    requests: &exempt
      - {send: "/[1-5]", see: count 200 3}
      - {send: "/[1-5] --interface 127.0.0.9", see: count 200 5}

  - host: whitelist.test
    annotations: {limit-rpm: "1", limit-burst-multiplier: "2", limit-whitelist: 127.0.0.8/30}
    location: limit_req zone=whitelist burst=2 nodelay;
    requests: *exempt

  - host: guarded.test
    annotations: {limit-rpm: "1", limit-burst-multiplier: "1", auth-type: basic, auth-secret: users, auth-realm: Shop}
    location: limit_req zone=guarded burst=1 nodelay; auth_basic Shop; auth_basic_user_file users/auth;
    requests:
      - {send: "/[1-4] -u jo:guess", see: count 401 2 | count 503 2}

  - host: connections.test
    annotations: {limit-connections: "2"}
    location: limit_conn at_once 2;
    requests:
      - {send: "/[1-5] --parallel --parallel-immediate -H web-delay:1000", see: count 200 2 | count 503 3}
      - {send: "/[1-5]", see: count 200 5}

  # At this rate, 200 KB take minutes.
  - host: rate.test
    annotations: {limit-rate: "1", proxy-buffering: "on"}
    location: limit_rate 1k; proxy_buffering on;
    requests:
      - {send: / -H web-size:200000 --max-time 1, see: status 200 | timed out}

  - host: after.test
    annotations: {limit-rate: "1", limit-rate-after: "256", proxy-buffering: "on"}
    location: limit_rate 1k; limit_rate_after 256k; proxy_buffering on;
    requests:
      - {send: / -H web-size:200000, see: body of 200000 bytes}

  - host: unbuffered.test
    annotations: {limit-rate: "1"}
    location: limit_rate 1k;
    requests:
      - send: / -H web-size:200000 --max-time 1
        nginx: body of 200000 bytes
        tombolo: timed out
        why: The rate holds without proxy-buffering
