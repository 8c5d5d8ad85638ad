# Behind a load balancer, 127.0.0.9, that speaks HTTP.
configMap:
  use-forwarded-headers: "true"
  compute-full-forwarded-for: "true"
  proxy-real-ip-cidr: 127.0.0.9/32,10.1.0.0/16
http: |
  set_real_ip_from 127.0.0.9; set_real_ip_from 10.1.0.0/16;
  real_ip_header X-Forwarded-For; real_ip_recursive on;
  map $http_x_forwarded_for $all_hops { "" $realip_remote_addr; default "$http_x_forwarded_for, $realip_remote_addr"; }
servers: |
  set $forwarded_for $all_hops;
  if ($http_x_forwarded_proto) { set $pass_access_scheme $http_x_forwarded_proto; }
  if ($http_x_forwarded_port) { set $pass_port $http_x_forwarded_port; }
  if ($http_x_forwarded_host) { set $best_http_host $http_x_forwarded_host; set $backend_host $http_x_forwarded_host; }
hosts:
  - host: plain.test
    location: ""
    requests:
      - send: / --interface 127.0.0.9 -H 'X-Forwarded-For:10.9.9.9, 10.0.0.1, 10.1.0.1'
        see: web header x-real-ip 10.0.0.1 | web header x-forwarded-for 10.9.9.9, 10.0.0.1, 10.1.0.1, 127.0.0.9
      - send: / --interface 127.0.0.9 -H X-Forwarded-Proto:https -H X-Forwarded-Port:8443 -H X-Forwarded-Host:outer.test
        see: web header x-scheme https | web header x-forwarded-port 8443 | web header host outer.test
      - {send: / --interface 127.0.0.9, see: web header x-forwarded-for 127.0.0.9}
      - send: / -H X-Forwarded-For:10.0.0.1 -H X-Forwarded-Host:outer.test
        see: web header x-real-ip 127.0.0.1
        nginx: web header x-forwarded-for 10.0.0.1, 127.0.0.1 | web header *host outer.test
        tombolo: web header x-forwarded-for 127.0.0.1 | web header *host plain.test
        why: No forwarded header is believed of a peer outside proxy-real-ip-cidr

  - host: office.test
    annotations: {allowlist-source-range: 10.0.0.0/24}
    location: allow 10.0.0.0/24; deny all;
    requests:
      - {send: / --interface 127.0.0.9 -H X-Forwarded-For:10.0.0.1, see: status 200}
      - {send: "/ --interface 127.0.0.9 -H X-Forwarded-For:10.0.0.1,10.9.9.9", see: status 403}
      - {send: / -H X-Forwarded-For:10.0.0.1, see: status 403}

  - host: forced.test
    annotations: {force-ssl-redirect: "true"}
    location: if ($pass_access_scheme = http) { return 308 https://$best_http_host$request_uri; }
    requests:
      - {send: /a --interface 127.0.0.9 -H X-Forwarded-Proto:http, see: status 308}
      - {send: /a --interface 127.0.0.9 -H X-Forwarded-Proto:https, see: status 200 | no header strict-transport-security *}
      - {send: /a --interface 127.0.0.9 -H X-Forwarded-Host:outer.test, see: "header location https://outer.test/a"}
