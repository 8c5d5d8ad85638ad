# Behind a CDN, 127.0.0.9, of which only the client's address is believed.
configMap: {enable-real-ip: "true", forwarded-for-header: CF-Connecting-IP, proxy-real-ip-cidr: 127.0.0.9}
http: set_real_ip_from 127.0.0.9; real_ip_header CF-Connecting-IP; real_ip_recursive on;
servers: set $original_forwarded_for $http_cf_connecting_ip;
hosts:
  - host: plain.test
    location: ""
    requests:
      - send: / --interface 127.0.0.9 -H CF-Connecting-IP:10.0.0.1 -H X-Forwarded-For:10.9.9.9 -H X-Forwarded-Proto:https
        see: web header x-real-ip 10.0.0.1 | web header x-forwarded-for 10.0.0.1 | web header x-forwarded-proto http
      - {send: / --interface 127.0.0.9 -H CF-Connecting-IP:nonsense, see: web header x-real-ip 127.0.0.9}
      - {send: / -H CF-Connecting-IP:10.0.0.1, see: web header x-real-ip 127.0.0.1}
