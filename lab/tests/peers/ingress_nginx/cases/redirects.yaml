configMap: {}
http: |
  server {
    server_name www.bare.test; include listen.conf; ssl_certificate site.crt; ssl_certificate_key site.key;
    return 308 $scheme://bare.test:$server_port$request_uri_without_slash;
  }
  server {
    server_name long.test; include listen.conf; ssl_certificate site.crt; ssl_certificate_key site.key;
    return 308 $scheme://www.long.test:$server_port$request_uri_without_slash;
  }
hosts:
  - host: secure.test
    tls: true
    location: include to-https.conf;
    requests:
      - {send: "/a%20b?c=d", see: "status 308 | header location https://secure.test/a%20b?c=d"}
      - {send: /a/, see: "header location https://secure.test/a"}
      - {send: /, see: "header location https://secure.test"}
      - {send: "/?a", see: "header location https://secure.test/?a"}
      - {send: /a -H Host:secure.test:8080 -d b, see: "header location https://secure.test/a"}
      - {send: /a -H X-Forwarded-Proto:https, see: status 308}
      - {send: "https:///a", see: status 200}
      - send: /.well-known/acme-challenge/token
        nginx: status 308 | header location *
        tombolo: status 200 | header content-type * | body * | web *
        why: A challenge is never redirected, whichever path takes it

  - host: optional.test
    tls: true
    annotations: {ssl-redirect: "false"}
    location: ""
    requests:
      - {send: /, see: status 200 | no header strict-transport-security *}

  - host: forced.test
    annotations: {force-ssl-redirect: "true", preserve-trailing-slash: "true", use-port-in-redirects: "true"}
    location: if ($scheme = http) { return 308 https://$host:443$request_uri; }
    requests:
      - {send: /a/, see: "header location https://forced.test:443/a/"}

  - host: root.test
    annotations: {app-root: /app}
    server: if ($uri = /) { return 302 $scheme://$http_host/app; }
    location: ""
    requests:
      - {send: "/?a", see: "status 302 | header location http://root.test/app"}
      - {send: / -H Host:root.test:8080, see: "header location http://root.test:8080/app"}
      - {send: /app, see: status 200}

  - host: root-alone.test
    tls: true
    annotations: {app-root: /app}
    paths: [/app]
    server: if ($uri = /) { return 302 $scheme://$http_host/app; }
    location: include to-https.conf;
    requests:
      - {send: /, see: "status 302 | header location http://root-alone.test/app"}

  - host: bare.test
    annotations: {from-to-www-redirect: "true"}
    location: ""
    requests:
      - {send: "http://www.bare.test/a/", see: "status 308 | header location http://bare.test:80/a"}
      - {send: /, see: status 200}

  - host: www.long.test
    annotations: {from-to-www-redirect: "true"}
    location: ""
    requests:
      - {send: "http://long.test/a?b", see: "header location http://www.long.test:80/a?b"}

  - host: permanent.test
    tls: true
    annotations: {permanent-redirect: "https://new.test/start"}
    location: return 301 https://new.test/start;
    requests:
      - {send: "/a?b", see: "status 301 | header location https://new.test/start"}
      - {send: "https:///a", see: status 301}

  - host: permanent-code.test
    annotations: {permanent-redirect: "https://new.test$request_uri", permanent-redirect-code: "308"}
    location: return 308 https://new.test$request_uri;
    requests:
      - {send: "/a?b", see: "status 308 | header location https://new.test/a?b"}

  - host: temporal.test
    annotations: {temporal-redirect: "https://soon.test/", permanent-redirect: "https://new.test/"}
    location: return 302 https://soon.test/;
    requests:
      - {send: /a, see: "status 302 | header location https://soon.test/"}

  - host: temporal-code.test
    annotations: {temporal-redirect: "https://soon.test/", temporal-redirect-code: "307"}
    location: return 307 https://soon.test/;
    requests:
      - {send: /a, see: status 307}

  - host: bad-code.test
    annotations: {temporal-redirect: "https://soon.test/", temporal-redirect-code: "308"}
    location: return 302 https://soon.test/;
    requests:
      - {send: /a, see: status 302}

  - host: slash.test
    paths: [/docs/]
    more: [{paths: [/relative/], annotations: {relative-redirects: "true"}}]
    server: |
      location /docs/ { include proxy.conf; proxy_pass http://web; }
      location /relative/ { include proxy.conf; absolute_redirect off; proxy_pass http://web; }
    location: return 404;
    requests:
      - {send: "/docs?a", see: "status 301 | header location http://slash.test/docs/?a"}
      - send: /docs -H Host:slash.test:8080
        nginx: header location http://slash.test/docs/
        tombolo: header location http://slash.test:8080/docs/
        why: A redirect to a mere path keeps the port that the client has used
      - {send: /relative, see: header location /relative/}
findings: [temporal-redirect-code]
