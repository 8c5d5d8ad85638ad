configMap: {}
http: |
  upstream by-user { hash user-$arg_user consistent; include pool.servers; }
  upstream by-time { least_time header; include uneven.servers; }
  # Two endpoints of the Service pool.
  upstream subset { server 127.0.8.1:8080; server 127.0.8.2:8080; }
hosts:
  - host: turns.test
    service: pool
    annotations: {load-balance: round_robin}
    location: ""
    requests:
      - {send: "/[1-6]", see: pool endpoints 6}

  - host: ewma.test
    service: uneven
    annotations: {load-balance: ewma}
    location: proxy_pass http://by-time;
    requests:
      - {send: "/[1-40]", see: mostly web, roughly: true}

  - host: hash.test
    service: pool
    annotations: {upstream-hash-by: user-$arg_user, load-balance: ewma}
    location: proxy_pass http://by-user;
    requests:
      - {send: "/[1-20]?user=jo", see: pool endpoints 1}
      - {send: "/?user=[1-120]", see: pool endpoints 6}

  # One value has one subset, which nginx is simply given.
  - host: subset.test
    service: pool
    annotations: {upstream-hash-by: $arg_user, upstream-hash-by-subset: "true", upstream-hash-by-subset-size: "2"}
    location: proxy_pass http://subset;
    requests:
      - {send: "/[1-40]?user=jo", see: pool endpoints 2}
      - {send: "/?user=[1-200]", see: pool endpoints 6, alone: Stock nginx has no subsets}

  - host: service.test
    annotations: {service-upstream: "true"}
    location: proxy_pass http://cluster-ip;
    requests:
      - {send: /, see: body from cluster-ip}

  - host: empty.test
    service: empty
    location: return 503;
    requests:
      - {send: /, see: status 503}
