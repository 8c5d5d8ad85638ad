configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
configMaps:
  for-auth: {X-Tenant: shop}
http: proxy_cache_path /run/lab/cache keys_zone=auth:1m;
hosts:
  - host: plain.test
    annotations:
      auth-url: &url http://auth.shop.svc.cluster.local/check
      auth-response-headers: X-User, X-Groups
      auth-keepalive: "8"
    server: &ask location = /_auth { include ask.conf; proxy_pass http://auth/check; }
    location: |
      include auth.conf;
      auth_request_set $user $upstream_http_x_user; proxy_set_header X-User $user;
      auth_request_set $groups $upstream_http_x_groups; proxy_set_header X-Groups $groups;
    requests:
      - send: /a%20b?c=d -b session=1 -u jo:secret
        see: >-
          status 200 | auth got GET /check * | auth header cookie session=1 | auth header authorization *
          | auth header x-original-url http://plain.test/a%20b?c=d | no auth header x-original-uri *
      - {send: / -d a=b, see: auth got GET * | auth header x-original-method POST | no auth body * | web body a=b}
      - {send: / -H auth-status:204, see: status 200}
      - {send: / -H auth-header:X-User:jo -H auth-header:X-Other:a, see: web header x-user jo | no web header x-other *}
      - {send: / -H X-User:root -H X-Groups:admins, see: status 200 | no web header x-user * | no web header x-groups *}
      - send: / -H auth-status:401 -H auth-header:WWW-Authenticate:Bearer -H auth-header:X-Other:a
        see: status 401 | header www-authenticate Bearer | no body * | no web *
      - {send: / -H auth-status:403, see: status 403 | no body * | no web *}
      - {send: / -H auth-status:302 -H auth-header:Location:/login, see: status 500 | no web *}
      - {send: / -H auth-status:404, see: status 500}
      - {send: / -H auth-header:Set-Cookie:a=1 -H web-header:Set-Cookie:b=2, see: header set-cookie a=1 | header set-cookie b=2}
      - {send: / -H auth-header:Set-Cookie:a=1 -H web-status:404, see: status 404 | no header set-cookie *}
      - {send: / -H auth-header:Set-Cookie:a=1 -H auth-status:403, see: status 403 | no header set-cookie *}
      - send: / -H auth-header:Set-Cookie:a=1 -H auth-header:Set-Cookie:b=2
        nginx: header set-cookie a=1, b=2
        tombolo: header set-cookie a=1 | header set-cookie b=2
        why: nginx joins the cookies, and a browser then sees only the first
      - send: / -H X-Original-URI:/public -H X-Forwarded-Host:other.test
        nginx: auth header x-original-uri /public | auth header x-forwarded-host other.test
        why: A client does not get to tell the auth server what it has asked for

  - host: down.test
    annotations: {auth-url: "http://dead.shop.svc.cluster.local/check"}
    server: location = /_auth { include ask.conf; proxy_pass http://dead/check; }
    location: include auth.conf;
    requests:
      - {send: /, see: status 500 | no web *}

  - host: secure.test
    annotations: {auth-url: "https://auth.shop.svc.cluster.local:80/check"}
    server: |
      location = /_auth {
        include ask.conf; proxy_ssl_server_name on; proxy_ssl_name auth.shop.svc.cluster.local;
        proxy_pass https://auth/check;
      }
    location: include auth.conf;
    requests:
      - {send: /, see: status 200 | auth sni auth.shop.svc.cluster.local}

  - host: question.test
    annotations:
      auth-url: http://auth.shop.svc.cluster.local/check?host=$host&uri=$request_uri
      auth-method: POST
      auth-request-redirect: /back
      auth-proxy-set-headers: for-auth
      auth-snippet: proxy_set_header X-Token $arg_token$cookie_token;
      auth-always-set-cookie: "true"
    server: |
      set $auth_redirect /back;
      location = /_auth {
        include ask.conf;
        proxy_method POST;
        proxy_set_header X-Original-URI $request_uri;
        proxy_set_header X-Scheme $pass_access_scheme;
        proxy_set_header X-Tenant shop;
        proxy_set_header X-Token $arg_token$cookie_token;
        proxy_pass http://auth/check?host=$host&uri=$request_uri;
      }
    location: |
      auth_request /_auth;
      auth_request_set $auth_cookie $upstream_http_set_cookie;
      add_header Set-Cookie $auth_cookie always;
    requests:
      - send: /a?b -b token=t
        see: >-
          auth got POST /check?host=question.test&uri=/a?b * | auth header x-original-uri /a?b
          | auth header x-auth-request-redirect /back | auth header x-tenant shop | auth header x-token t
        tombolo: auth header content-length 0
        why: Some servers refuse a POST that has no length
      - send: / -H auth-header:Set-Cookie:a=1 -H auth-status:403
        see: status 403 | header set-cookie a=1
        tombolo: auth header content-length 0
        why: Likewise

  # ingress-nginx escapes the way back with a module that stock nginx lacks.
  - host: signin.test
    annotations: {auth-url: *url, auth-signin: "https://$host/start"}
    server: |
      location = /_auth { include ask.conf; proxy_pass http://auth/check; }
      location @signin {
        add_header Set-Cookie $auth_cookie;
        return 302 https://$host/start?rd=$scheme://$http_host%2Fa%3Fb%3Dc%2520d;
      }
    location: &signin include auth.conf; error_page 401 = @signin;
    requests:
      - send: /a?b=c%20d -H auth-status:401 -H auth-header:Set-Cookie:state=1
        see: status 302 | header location https://signin.test/start?rd=* | header set-cookie state=1
      - {send: / -H auth-status:403, see: status 403}
      - {send: / -H web-status:401, see: status 401 | body from web}

  - host: parameter.test
    annotations: {auth-url: *url, auth-signin: "https://login.test/?app=shop", auth-signin-redirect-param: next}
    server: |
      location = /_auth { include ask.conf; proxy_pass http://auth/check; }
      location @signin { return 302 https://login.test/?app=shop&next=$scheme://$http_host%2F; }
    location: *signin
    requests:
      - {send: / -H auth-status:401, see: status 302 | header location *&next=*}

  - host: own-way-back.test
    annotations: {auth-url: *url, auth-signin: "https://login.test/?rd=$request_uri"}
    server: |
      location = /_auth { include ask.conf; proxy_pass http://auth/check; }
      location @signin { return 302 https://login.test/?rd=$request_uri; }
    location: *signin
    requests:
      - {send: /a -H auth-status:401, see: "header location https://login.test/?rd=/a"}

  - host: cache.test
    annotations:
      auth-url: *url
      auth-response-headers: X-User
      auth-cache-key: $http_x_token
      auth-cache-duration: 200 403 10m
    server: |
      location = /_auth {
        include ask.conf;
        proxy_buffering on; proxy_cache auth; proxy_cache_key $host$http_x_token; proxy_cache_valid 200 403 10m;
        proxy_pass http://auth/check;
      }
    location: include auth.conf; auth_request_set $user $upstream_http_x_user; proxy_set_header X-User $user;
    requests:
      - {send: /a -H X-Token:jo -H auth-header:X-User:jo, see: auth calls 1}
      - {send: /b -H X-Token:jo -H auth-status:403, see: status 200 | web header x-user jo | no auth *}
      - {send: / -H X-Token:al -H auth-status:403, see: status 403 | auth calls 1}
      - {send: / -H X-Token:al, see: status 403 | no auth *}
      - {send: "/[1-2] -H X-Token:eve -H auth-status:401", see: count 401 2 | auth calls 2}
      - {send: "/[1-2] -H X-Token:sam -H auth-header:Set-Cookie:a=1", see: auth calls 2}
      - {send: "/[1-2] -H X-Token:max -H auth-header:Cache-Control:no-store", see: auth calls 2}
      - send: /[1-2]
        nginx: auth calls 1
        tombolo: auth calls 2
        why: Clients that have nothing for the key do not share a verdict

  - host: set.test
    annotations:
      auth-url: *url
      configuration-snippet: |
        auth_request_set $token $upstream_http_x_token;
        auth_request_set $part $upstream_cookie_part;
        auth_request_set $verdict $upstream_status;
        proxy_set_header Authorization "Bearer $token";
        add_header X-Part $part;
        add_header X-Verdict $verdict always;
    server: *ask
    location: |
      include auth.conf;
      auth_request_set $token $upstream_http_x_token;
      auth_request_set $part $upstream_cookie_part;
      auth_request_set $verdict $upstream_status;
      proxy_set_header Authorization "Bearer $token";
      add_header X-Part $part;
      add_header X-Verdict $verdict always;
    requests:
      - {send: / -H auth-header:X-Token:t -H auth-status:202, see: web header authorization Bearer t | header x-verdict 202}
      - {send: / -H auth-status:403, see: status 403 | header x-verdict 403}
      - send: / -H 'auth-header:Set-Cookie:part=1; Path=/'
        see: header x-part 1

  - host: rewritten.test
    annotations: {auth-url: *url, rewrite-target: /$1}
    paths: [ImplementationSpecific /app/(.*)]
    server: *ask
    location: include auth.conf; rewrite "(?i)/app/(.*)" /$1 break;
    requests:
      - {send: "/app/a?b", see: "auth header x-original-url http://rewritten.test/app/a?b | web got GET /a?b *"}
