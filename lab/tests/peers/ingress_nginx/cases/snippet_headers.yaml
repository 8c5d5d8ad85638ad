# The directives that edit headers and bodies. nginx gets the same text where it has the directive.
configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
http: |
  map $status $when_missing { 404 yes; 410 yes; }
  map $sent_http_content_type $when_json { ~^application/json yes; }
hosts:
  - host: add.test
    annotations:
      configuration-snippet: &add |
        add_header X-Plain one;
        add_header X-Always "two words" always;
        add_header X-Empty $arg_none;
        proxy_hide_header X-Powered-By;
    location: *add
    requests:
      - {send: /, see: header x-plain one | header x-always two words | no header x-empty*}
      - {send: / -H web-status:404, see: header x-always * | no header x-plain *}
      - {send: / -H web-status:302, see: header x-plain one}
      - {send: / -H web-header:X-Plain:own -H web-header:X-Powered-By:PHP, see: header x-plain own | header x-plain one | no header x-powered-by *}

  - host: uncached.test
    annotations:
      configuration-snippet: &uncached |
        add_header ETag "";
        add_header Last-Modified "Mon, 01 Jan 2001 00:00:00 GMT";
        etag off;
        if_modified_since off;
    location: *uncached
    requests:
      - {send: / -H web-header:ETag:1 -H web-header:Last-Modified:never, see: no header etag * | no header last-modified never}

  - host: inherit.test
    annotations:
      server-snippet: add_header X-Server a; expires 1h;
      configuration-snippet: &inner |
        add_header X-Location b;
        if ($arg_inner) { add_header X-If c; }
    more: [{paths: [/bare]}]
    server: |
      add_header X-Server a; expires 1h;
      location /bare { include proxy.conf; proxy_pass http://web; }
    location: *inner
    requests:
      - {send: /bare, see: header x-server a}
      - {send: /, see: header x-location b | no header x-server * | header cache-control max-age=3600}
      - {send: "/?inner=1", see: header x-if c | no header x-location *}

  - host: more.test
    annotations:
      configuration-snippet: |
        more_set_headers "X-Frame-Options: DENY" "X-Host: $host";
        more_set_headers -s '404 410' "X-Missing: yes";
        more_set_headers -t application/json "X-Json: yes";
        more_clear_headers X-Powered-By 'X-Debug-*';
    location: |
      proxy_hide_header X-Frame-Options; add_header X-Frame-Options DENY always;
      add_header X-Host $host always;
      add_header X-Missing $when_missing always;
      add_header X-Json $when_json always;
      proxy_hide_header X-Powered-By; proxy_hide_header X-Debug-Time;
    requests:
      - send: / -H web-header:X-Frame-Options:SAMEORIGIN -H web-header:X-Powered-By:PHP -H web-header:X-Debug-Time:1
        see: header x-frame-options DENY | header x-host more.test | no header x-debug-* | no header x-missing *
      - {send: / -H web-status:410, see: header x-missing yes | header x-frame-options DENY}
      - {send: / -H 'web-header:Content-Type:application/json; charset=utf-8', see: header x-json yes}

  - host: backend.test
    annotations:
      configuration-snippet: &backend |
        proxy_set_header X-Tenant "shop-$arg_t";
        proxy_set_header X-Internal "";
        proxy_set_header X-Copy $http_x_tenant;
    location: *backend
    requests:
      - send: /?t=1 -H X-Tenant:own -H X-Internal:1
        see: web header x-tenant shop-1 | web header x-copy own | no web header x-internal *

  - host: twice.test
    annotations:
      configuration-snippet: &twice proxy_set_header X-Forwarded-Proto https;
    location: *twice
    requests:
      - send: /
        see: web header x-forwarded-proto https
        nginx: web header x-forwarded-proto http
        why: proxy_set_header replaces one of the usual headers, and does not send it twice

  - host: input.test
    annotations:
      configuration-snippet: |
        more_set_input_headers "X-Tenant: $host";
        more_clear_input_headers X-Internal Cookie;
    location: proxy_set_header X-Tenant $host; proxy_set_header X-Internal ""; proxy_set_header Cookie "";
    requests:
      - send: / -H X-Tenant:own -H X-Internal:1 -b a=1
        see: web header x-tenant input.test | no web header x-internal * | no web header cookie *

  - host: expires.test
    annotations:
      configuration-snippet: &expires |
        expires 1h30m;
        if ($uri = /max) { expires max; }
        if ($uri = /epoch) { expires epoch; }
        if ($uri = /past) { expires -1; }
        if ($uri = /off) { expires off; }
        if ($uri ~* \.(css|js)$) { expires 30d; add_header Cache-Control public; }
    location: *expires
    requests:
      - {send: / -H web-header:Cache-Control:no-store, see: header cache-control max-age=5400 | header expires <90 min>}
      - {send: / -H web-status:404, see: no header expires *}
      - {send: /max, see: header expires * 2037 *}
      - {send: /epoch, see: header expires * 1970 * | header cache-control no-cache}
      - {send: /past, see: header cache-control no-cache}
      - {send: /off -H web-header:Cache-Control:private, see: header cache-control private | no header expires *}
      - {send: /a.CSS, see: header cache-control public | header cache-control max-age=2592000}

  - host: urls.test
    annotations:
      configuration-snippet: &urls |
        proxy_redirect ~^http://[^/]+/v(\d)/(.*) https://$host/$2?v=$1;
        proxy_cookie_path / "/; SameSite=Lax";
        proxy_cookie_domain ~^(.+)\.inner$ $1.test;
    location: *urls
    requests:
      - {send: "/ -H web-status:301 -H web-header:Location:http://inner/v2/a", see: "header location https://urls.test/a?v=2"}
      - {send: / -H 'web-header:Set-Cookie:a=1; Path=/; Domain=shop.inner', see: header set-cookie a=1; Path=/; SameSite=Lax; Domain=shop.test}

  - host: once.test
    annotations:
      configuration-snippet: &once |
        sub_filter '</head>' '<base href="/$host/"></head>';
        sub_filter old new;
    location: *once
    requests:
      - {send: / -H 'web-body:old </HEAD> old </head>', see: body new <base href="/once.test/"></head> old </head>}
      - {send: / -H web-body:old -H web-header:Content-Type:text/plain, see: body old}
      - {send: / -H web-body:old -H web-status:404, see: body new}
      - send: / -H web-body:old -H web-header:Content-Encoding:gzip
        nginx: body new
        tombolo: body old
        why: An edit could only corrupt a compressed body
      - send: / -H web-body:old -H 'web-header:ETag:"1"' -H 'web-header:Last-Modified:Mon, 01 Jan 2001 00:00:00 GMT'
        see: body new | no header etag * | no header last-modified *

  - host: every.test
    annotations:
      configuration-snippet: &every |
        sub_filter xxx y;
        sub_filter_once off;
        sub_filter_types text/css;
    location: *every
    requests:
      - {send: / -H web-body:xxxxxxx -H web-header:Content-Type:text/css, see: body yyx}
      - {send: / -H web-size:300001, see: body of 100001 bytes}
