configMap: {use-proxy-protocol: "true"}
listen: proxy_protocol
http: set_real_ip_from 0.0.0.0/0; real_ip_header proxy_protocol;
hosts:
  - host: plain.test
    tls: true
    annotations: {ssl-redirect: "false"}
    location: ""
    requests:
      - {send: / --haproxy-protocol -H X-Forwarded-For:10.0.0.1, see: status 200 | web header x-real-ip 127.0.0.1}
      - {send: "https:/// --haproxy-protocol", see: status 200}
      - {send: /, see: failed}
      # curl writes this in place of the method, so that it comes first.
      - send: "/ -X 'PROXY TCP4 10.0.0.1 10.0.0.2 5000 80\r\nGET'"
        see: status 200 | web header x-real-ip 10.0.0.1
