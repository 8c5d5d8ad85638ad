configMap: {allow-snippet-annotations: "true", annotations-risk-level: Critical}
secrets:
  ca: {ca.crt: "@ca.crt"}
hosts:
  - host: request.test
    tls: true
    annotations:
      ssl-redirect: "false"
      configuration-snippet: &request |
        proxy_set_header V-Host "$host $http_host $best_http_host $server_name";
        proxy_set_header V-Scheme "$scheme $pass_access_scheme $server_port $pass_port [$https] [$ssl_server_name]";
        proxy_set_header V-Line "$request_method $server_protocol [$request]";
        proxy_set_header V-Target "$request_uri $uri $document_uri [$is_args$args] [$query_string] [$arg_a]";
        proxy_set_header V-Client "$remote_addr $realip_remote_addr [$remote_user] $proxy_add_x_forwarded_for";
        proxy_set_header V-Headers "[$http_x_a] [$cookie_a] [$http_cookie] [$content_type] [$content_length]";
        proxy_set_header V-Id $req_id;
        proxy_set_header V-Nonce $request_id;
    location: *request
    requests:
      - {send: /, see: web header v-id <id> | web header v-host request.test *}
      - {send: "/a//%63%20d?A=1%202&a=3 -H Host:REQUEST.test:8080", see: "web header v-target * /a/c d *[1%202]"}
      - {send: "https:///a?b -d c=d -u jo:secret -H X-Request-ID:7", see: "web header v-client *[jo]* | web header v-id 7 | web header v-nonce <id>"}
      - {send: / -H X-A:1 -H X-A:2 -H 'Cookie:b=1; A=2', see: "web header v-headers [1, 2] [2]*"}
      - {send: / -H 'X-A:$host; return 200', see: "web header v-headers [$host; return 200]*"}

  - host: response.test
    annotations:
      configuration-snippet: &response |
        add_header V-Status "$status $upstream_status" always;
        add_header V-Headers "[$upstream_http_x_a] [$sent_http_x_a] [$sent_http_content_type] [$upstream_cookie_a]" always;
        proxy_hide_header X-A;
    location: *response
    requests:
      - send: / -H web-status:404 -H web-header:X-A:1 -H 'web-header:Set-Cookie:a=2; Path=/'
        see: header v-status 404 404 | header v-headers [1] [] [text/html] [2]

  - host: ingress.test
    annotations:
      configuration-snippet: &ingress |
        proxy_set_header V-Ingress "$namespace $ingress_name $service_name $service_port $location_path $proxy_upstream_name";
    paths: [/app]
    server: |
      set $namespace shop; set $ingress_name ingress; set $service_name web; set $service_port 80;
      set $location_path /app; set $proxy_upstream_name shop-web-80;
    location: *ingress
    requests:
      - {send: /app/a, see: web header v-ingress shop ingress web 80 /app shop-web-80}

  - host: certificate.test
    tls: true
    annotations:
      auth-tls-secret: shop/ca
      configuration-snippet: |
        proxy_set_header V-Names "$ssl_client_verify $ssl_client_s_dn $ssl_client_i_dn";
        proxy_set_header V-Numbers "$ssl_client_serial $ssl_client_fingerprint";
    server: ssl_client_certificate ca.crt; ssl_verify_client on;
    location: |
      include certificate.conf;
      proxy_set_header V-Names "$ssl_client_verify $ssl_client_s_dn $ssl_client_i_dn";
      proxy_set_header V-Numbers "$ssl_client_serial $ssl_client_fingerprint";
    requests:
      - {send: "https:/// --cert alice.crt --key alice.key", see: web header v-names SUCCESS CN=alice*}
      - {send: "https:/// --cert revoked.crt --key revoked.key", see: web header v-numbers 0D *}

  - host: groups.test
    annotations:
      use-regex: "true"
      configuration-snippet: proxy_set_header V-Group $1;
    paths: [ImplementationSpecific /app/(.*)]
    more:
      - paths: [ImplementationSpecific /old/(.*)]
        annotations: {use-regex: "true", permanent-redirect: "https://new.test/$1"}
    server: |
      location ~* ^/app/(.*) { include proxy.conf; proxy_set_header V-Group $1; proxy_pass http://web; }
      location ~* ^/old/(.*) { return 301 https://new.test/$1; }
    requests:
      - {send: /app/a/b, see: web header v-group a/b}
      - {send: /OLD/a/b, see: "header location https://new.test/a/b"}

  - host: set.test
    annotations:
      configuration-snippet: set $service_name renamed; proxy_set_header V-Service $service_name;
    location: set $service_name renamed; proxy_set_header V-Service $service_name;
    requests:
      - {send: /, see: web header v-service renamed}

  - host: changing.test
    annotations:
      configuration-snippet: proxy_set_header V-Now "$time_iso8601 $msec $remote_port";
    requests:
      - {send: / --local-port 20000, see: "web header v-now 2*-*-*T*:*:*+00:00 *.* 20000", alone: These differ with each request}

  - host: unknown.test
    annotations:
      configuration-snippet: if ($geoip2_country_code = XX) { return 403; }
    requests:
      - {send: /, see: status 500, alone: nginx would not start}
findings: [geoip2_country_code]
