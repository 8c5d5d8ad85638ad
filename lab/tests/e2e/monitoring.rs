//! ingress-nginx's metrics and log line, and mistakes in the flags of signals. The suite `signals` has
//! the dashboard and the alerts.

use anyhow::{Result, ensure};
use tombolo_lab::{Authority, Lab, Process, curl, eventually};

use crate::support::*;

/// The canary takes requests with the header `canary: always`.
const OBJECTS: &str = "---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: next}, spec: {ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 3000}],
 metadata: {name: web, labels: {kubernetes.io/service-name: web}}, endpoints: [{addresses: [127.0.0.1]}]}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 3000}],
 metadata: {name: next, labels: {kubernetes.io/service-name: next}}, endpoints: [{addresses: [127.0.0.2]}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {nginx.ingress.kubernetes.io/ssl-redirect: 'false'}}
spec:
  ingressClassName: nginx
  tls: [{hosts: [shop.test], secretName: tls}]
  rules: [{host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: next
  annotations: {nginx.ingress.kubernetes.io/canary: 'true', nginx.ingress.kubernetes.io/canary-by-header: canary}
spec:
  ingressClassName: nginx
  rules: [{host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: next, port: {number: 80}}}}]}}]
---
";
const SHOP_URL: &str = "-H 'Host: shop.test' http://127.0.0.1";

fn set_config_map(lab: &Lab, data: &str) -> Result<()> {
    let map =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: nginx}}, data: {data}}}");
    lab.write("site/map.yaml", map).map(drop)
}

fn start(lab: &Lab, flags: &str) -> Result<[Process; 2]> {
    let secret = Authority::new("ca")?.issue(&["shop.test"])?;
    lab.write(
        "site/objects.yaml",
        OBJECTS.to_owned() + &secret.secret("default", "tls"),
    )?;
    set_config_map(lab, "{}")?;
    let backend = echo_backend(lab)?;
    answers("http://127.0.0.1:3000/", 200)?;
    let tombolo = ready(lab.tombolo(&format!(
        "run --roles gateway --files {}/site --ingress-class nginx --nginx-configmap default/nginx {flags}",
        lab.dir().display()
    ))?)?;
    Ok([tombolo, backend])
}

#[test]
fn the_metrics_of_ingress_nginx_have_its_labels_and_a_bound() {
    tombolo_lab::run(|lab| {
        let _running = start(lab, "--nginx-metrics --max-nginx-metrics 3")?;
        let own =
            r#"controller_class="k8s.io/ingress-nginx",controller_namespace="",controller_pod="""#;
        let shop = r#"namespace="default",ingress="shop",host="shop.test",path="/",service="web""#;
        let past_limit = r#"namespace="",ingress="",host="",path="",service="""#;
        let has = |series: &str| {
            eventually(series, || {
                let metrics = curl("http://127.0.0.1:9900/metrics")?.body;
                ensure!(metrics.contains(series), "{metrics}");
                Ok(())
            })
        };
        for (request, ingress, rest) in [
            (
                "/status/418",
                shop,
                r#"canary="",method="GET",status="4xx""#,
            ),
            (
                "/ -X MADE-UP",
                shop,
                r#"canary="",method="_OTHER",status="200""#,
            ),
            (
                "/ -H 'canary: always'",
                shop,
                r#"canary="default-next-80",method="GET",status="200""#,
            ),
            (
                "/status/503",
                past_limit,
                r#"canary="",method="",status="500""#,
            ),
        ] {
            curl(&format!("{SHOP_URL}{request}"))?;
            has(&format!(
                "\nnginx_ingress_controller_requests{{{own},{ingress},{rest}}} 1\n"
            ))?;
        }
        has(
            r#"_ssl_expire_time_seconds{class="k8s.io/ingress-nginx",host="shop.test",namespace="default",secret_name="tls"} 6"#,
        )?;
        has(
            r#"tombolo_route_requests_total{route="Ingress default/shop",upstream="Service default/next:80",status="200"} 1"#,
        )
    });
}

#[test]
fn under_its_config_map_the_log_has_the_line_of_ingress_nginx_or_the_one_that_it_names() {
    tombolo_lab::run(|lab| {
        let [tombolo, _backend] = start(lab, "")?;
        let request = format!("{SHOP_URL}/a?b=c -A agent -u ada:pw -H 'X-Request-Id: one'");
        let bytes = curl(&format!("{request} -H 'canary: always'"))?.body.len();
        let line = tombolo.wait_for_log(" one")?;
        let mut words: Vec<_> = line.split(' ').collect();
        for time in [3, 13, 18] {
            words[time] = "TIME";
        }
        let expected = format!(
            "127.0.0.1 - ada TIME +0000] \"GET /a?b=c HTTP/1.1\" 200 {bytes} \"-\" \"agent\" 138 TIME \
             [default-web-80] [default-next-80] 127.0.0.2:3000 {bytes} TIME 200 one"
        );
        ensure!(words.join(" ") == expected, "{line}");

        let format = r#"{"to": "$ingress_name", "via": "$http_x_forwarded_for", "tls": "$server_port $ssl_protocol $ssl_cipher", "key": "$http_authorization$geoip_city"}"#;
        set_config_map(
            lab,
            &format!(
                "{{log-format-escape-json: 'true', log-format-upstream: '{format}', enable-opentelemetry: 'true'}}"
            ),
        )?;
        for finding in [
            "data.log-format-upstream: has $http_authorization, which may hold a credential",
            "data.log-format-upstream: has the unknown variable $geoip_city",
            "data.enable-opentelemetry: needs a collector, which --otlp-endpoint names",
        ] {
            tombolo.wait_for_log(finding)?;
        }
        eventually("the new line", || {
            curl(
                "-k https://shop.test/ --resolve shop.test:443:127.0.0.1 -u ada:pw \
                 --tls13-ciphers TLS_AES_128_GCM_SHA256 -H 'X-Forwarded-For: \"x'",
            )?;
            let expected = r#"{"to": "shop", "via": "\"x", "tls": "443 TLSv1.3 TLS_AES_128_GCM_SHA256", "key": ""}"#;
            ensure!(tombolo.logs().lines().any(|it| it == expected));
            Ok(())
        })
    });
}

#[test]
fn a_bad_flag_stops_the_start_and_its_secret_is_not_shown() {
    tombolo_lab::run(|lab| {
        let files = lab.write("none.yaml", "")?;
        for (flags, complaint) in [
            ("--access-log-format $http_cookie", "may hold a credential"),
            ("--trace-ratio 10", "from 0 to 1"),
            (
                "--otlp-endpoint 127.0.0.1:4318",
                "expected http://HOST:PORT",
            ),
            (
                "--otlp-endpoint http://a:sesame@127.0.0.1",
                "go in --otlp-header",
            ),
            (
                "--otlp-endpoint http://127.0.0.1 --otlp-header sesame",
                "NAME=VALUE",
            ),
        ] {
            let tombolo = lab.tombolo(&format!("run --files {} {flags}", files.display()))?;
            ensure!(!tombolo.wait()?.success());
            let log = tombolo.logs();
            ensure!(log.contains(complaint) && !log.contains("sesame"), "{log}");
        }
        Ok(())
    });
}
