# return, rewrite, set and if.
configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
secrets:
  users: {auth: "jo:{PLAIN}secret"}
hosts:
  - host: return.test
    annotations:
      configuration-snippet: &return |
        if ($uri = /text) { return 200 "hello\n"; }
        if ($uri = /empty) { return 204; }
        if ($uri = /gone) { return 410; }
        if ($uri = /teapot) { return 418 'short and stout'; }
        if ($uri = /url) { return https://new.test$request_uri; }
        if ($uri = /path) { return 301 /new$is_args$args; }
        if ($uri = /variable) { return 200 "you asked for $arg_a"; }
        if ($uri ~ ^/decoded/(.*)) { return 301 /new/$1; }
        if ($request_uri ~ ^/raw/(.*)) { return 301 /new/$1; }
        if ($uri ~ ^/café) { return 410; }
        if ($uri = /drop) { return 444; }
    location: *return
    requests:
      - {send: /text, see: status 200 | body hello | header content-type text/html | no web *}
      - {send: /empty, see: status 204}
      - {send: /gone, see: status 410}
      - {send: /teapot, see: status 418 | body short and stout}
      - {send: "/url?a", see: "status 302 | header location https://new.test/url?a"}
      - {send: "/path?a", see: "status 301 | header location http://return.test/new?a"}
      - {send: /decoded/a%20b, nginx: header location */a b, tombolo: header location */a%20b, why: A URL has no spaces}
      - {send: "/raw/a%20b?c", see: "header location */new/a%20b?c"}
      - {send: /caf%c3%a9, see: status 410}
      - {send: /drop, see: failed | no web *}
      - {send: /else, see: body from web}
      - send: /variable?a=b
        see: body you asked for b
        nginx: header content-type text/html
        tombolo: header content-type text/plain
        why: A browser must not take what a client sent for a page

  - host: json.test
    annotations:
      configuration-snippet: &json |
        default_type application/json;
        add_header X-A b;
        return 200 '{"host": "$host"}';
    location: *json
    requests:
      - {send: /, see: header content-type application/json | header x-a b | body *"json.test"*}

  - host: if.test
    annotations:
      configuration-snippet: &if |
        set $found "";
        if ($arg_set) { set $found "${found} set"; }
        if ($arg_is = "a b") { set $found "${found} never"; }
        if ($arg_is = a) { set $found "${found} equal"; }
        if ($request_method != GET) { set $found "${found} unequal"; }
        if ($http_x_a ~ ^v(\d+)$) { set $found "${found} match-$1"; }
        if ($http_x_a ~* ^V(?<minor>\d)) { set $found "${found} any-case-$minor"; }
        if ($cookie_a !~ ^$) { set $found "${found} mismatch"; }
        if ( $http_x_b = '' ) { set $found "${found} empty"; }
        proxy_set_header X-Found "[$found ]";
    location: *if
    requests:
      - {send: "/?set=0&is=A -H X-B:1", see: "web header x-found [ ]"}
      - {send: "/?set=no&is=a", see: "web header x-found [ set equal empty ]"}
      - {send: / -X PUT -H X-A:v12 -b a=1, see: "web header x-found [ unequal match-12 any-case-1 mismatch empty ]"}
      - {send: / -H X-A:V3, see: "web header x-found [ any-case-3 empty ]"}

  - host: rewrite.test
    annotations:
      configuration-snippet: &rewrite |
        rewrite ^/break/(.*) /b/$1 break;
        rewrite ^/query/(.*) /q?id=$1 break;
        rewrite ^/drop/(.*) /d/$1? break;
        rewrite ^/temporary/(.*) /t/$1 redirect;
        rewrite ^/permanent/(.*) https://new.test/$1?from=old permanent;
        rewrite ^/scheme/(.*) $scheme://new.test/$1;
        rewrite ^/last/(.*) /other/$1 last;
        rewrite ^/one/(.*) /two/$1;
        rewrite ^/two/(.*) /other/$1;
        rewrite ^/loop$ /loop last;
        if ($arg_stop) { break; }
        if ($arg_args) { set $args replaced=1; }
        if ($arg_stop) { return 410; }
    more: [{service: other, paths: [/other]}]
    server: location /other { include proxy.conf; proxy_pass http://other; }
    location: *rewrite
    requests:
      - {send: "/break/a%20b?c", see: "web got GET /b/a%20b?c *"}
      - {send: "/query/7?c=d", see: "web got GET /q?id=7&c=d *"}
      - {send: "/drop/a?c", see: web got GET /d/a *}
      - {send: "/temporary/a?c", see: "status 302 | header location http://rewrite.test/t/a?c"}
      - {send: "/temporary/a%20b", see: status 302}
      - {send: "/permanent/a?c", see: "status 301 | header location https://new.test/a?from=old&c"}
      - {send: /scheme/a, see: "status 302 | header location http://new.test/a"}
      - {send: "/last/a?c", see: "other got GET /other/a?c *"}
      - {send: /one/a -d b, see: other got POST /other/a * | other body b}
      - {send: /loop, see: status 500}
      - {send: "/a?stop=1", see: status 200}
      - {send: "/a?args=1", see: "web got GET /a?replaced=1 *"}

  - host: into-guard.test
    annotations:
      configuration-snippet: &into rewrite ^/public/(.*) /admin/$1 last;
    more:
      - service: other
        paths: [/admin]
        annotations: {auth-type: basic, auth-secret: users, auth-realm: Shop}
    server: |
      location /admin {
        include proxy.conf; auth_basic Shop; auth_basic_user_file users/auth; proxy_set_header Authorization "";
        proxy_pass http://other;
      }
    location: *into
    requests:
      - {send: /public/a, see: status 401}
      - {send: /public/a -u jo:secret, see: other got GET /admin/a *}

  - host: server.test
    annotations:
      server-snippet: |
        if ($http_user_agent ~* mobile) { return 301 https://m.test$request_uri; }
        rewrite ^/old/(.*) /other/$1;
        set $tier gold;
      configuration-snippet: &tier proxy_set_header X-Tier $tier;
    paths: [/app]
    more: [{service: other, paths: [/other]}]
    server: |
      if ($http_user_agent ~* mobile) { return 301 https://m.test$request_uri; }
      rewrite ^/old/(.*) /other/$1;
      set $tier gold;
      location /other { include proxy.conf; proxy_pass http://other; }
    location: *tier
    requests:
      - {send: /app, see: web header x-tier gold}
      - {send: /other -A Mobile, see: status 301}
      - {send: /nowhere -A Mobile, see: status 301}
      - {send: /old/a, see: other got GET /other/a *}

  - host: secure.test
    tls: true
    annotations: {server-snippet: &moved rewrite ^/(.*) /v2/$1;}
    server: *moved
    location: include to-https.conf;
    requests:
      - {send: /a, see: "header location https://secure.test/a"}
      - {send: "https:///a", see: web got GET /v2/a *}

  - host: guarded.test
    annotations:
      auth-type: basic
      auth-secret: users
      auth-realm: Shop
      configuration-snippet: &guarded |
        if ($request_method = OPTIONS) { return 204; }
        if ($uri = /hidden) { return 404; }
        if ($uri = /text) { return 200 text; }
    server: auth_basic Shop; auth_basic_user_file users/auth;
    location: *guarded
    requests:
      - {send: / -X OPTIONS, see: status 204}
      - {send: /hidden, see: status 404}
      - {send: /text -u jo:secret, see: body text}
      - send: /text
        nginx: status 200 | header content-type * | body text
        tombolo: status 401 | header www-authenticate *
        why: Guards run before a snippet's answer

  - host: unknown.test
    annotations: {configuration-snippet: "access_by_lua_block { ngx.exit(403) }"}
    requests:
      - {send: /, see: status 500 | no web *, alone: Stock nginx has no Lua}
findings: [shop/unknown]
