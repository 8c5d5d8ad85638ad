# What holds with no key and no annotation.
configMap: {}
hosts:
  - host: plain.test
    location: ""
    requests:
      - {send: "/a?b", see: web header x-request-id <id> | web header x-scheme http | no header server *}
      - {send: / -H X-Request-ID:7, see: web header x-request-id 7}
      - {send: / -H X_Under:1 -H Proxy:a -H X-Kept:1, see: no web header x_under * | no web header proxy * | web header x-kept 1}
      - send: / -H X-Forwarded-For:10.0.0.1 -H X-Forwarded-Host:a.test -H X-Forwarded-Proto:https -H X-Real-IP:10.0.0.1
        see: web header x-forwarded-for 127.0.0.1 | web header x-original-forwarded-for 10.0.0.1 | web header x-forwarded-proto http
      - {send: / -H Host:plain.test:8080, see: web header x-forwarded-host plain.test:8080}
      - {send: / --data-binary @2m, see: status 413}
      - {send: / -X TRACE, see: status 405, tombolo: header allow *, why: RFC 9110 asks for it}
      - {send: /a%00b, see: status 400}
      - {send: / -H web-header:X-Accel-Buffering:no, see: no header x-accel-*}
      - {send: / -H X.Dot:1, tombolo: web header x.dot 1, why: Only underscores have a header dropped}
      - {send: / --head -o /dev/null, see: web got HEAD *}
      - {send: / -H Accept-Encoding:gzip -H web-size:2000, see: no header content-encoding *}
      - {send: "https:///", see: certificate of last resort | protocol HTTP/2 | header strict-transport-security *}
      - send: https://unknown.test/
        see: status 404 | certificate of last resort
        nginx: header strict-transport-security *
        tombolo: header server tombolo
        why: With no default backend, the ConfigMap's headers do not reach the 404 for an unknown host
      - send: / -H Forwarded:for=10.0.0.1 -H X-Forwarded-Prefix:/a
        nginx: web header forwarded * | web header x-forwarded-prefix *
        why: Only a trusted proxy may say where a request came from

  - host: secure.test
    tls: true
    location: include to-https.conf;
    requests:
      - {send: "https:///", see: certificate site | header strict-transport-security max-age=31536000; includeSubDomains}
      - {send: "https:/// -H web-status:500 --http1.1", see: header strict-transport-security * | web header x-forwarded-port 443}

  - host: snippet.test
    annotations: {configuration-snippet: deny all;}
    requests:
      - {send: /, see: status 500, alone: ingress-nginx refuses the Ingress}
findings: [annotations-risk-level]
