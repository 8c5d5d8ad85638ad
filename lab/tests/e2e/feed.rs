//! Proxies and DNS servers that hold no credentials for the cluster.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tombolo_lab::{
    Cluster, Lab, Process, Setup, Signal, curl, dig, eventually, tombolo_binary, tools,
};

use crate::support::*;

fn ingress(name: &str, class: &str) -> String {
    format!(
        "---\n{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{name: {name}}}, spec: {{ingressClassName: {class}, \
         rules: [{{host: {name}.test, http: {{paths: [{{path: /, pathType: Prefix, backend: {{service: {{name: web, port: {{number: 80}}}}}}}}]}}}}]}}}}\n"
    )
}

#[test]
fn the_charts_pods_hold_only_tokens_that_the_api_server_refuses_and_a_stranger_is_not_fed() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        let values = "--set pods.replicas=1,ingressClass.name=edge,dns.namespaces={default}";
        cluster.install_chart(values)?;
        cluster.apply(
            &(backend("web", 80)
                + &ingress("shop", "edge")
                + &dns_slice("db", "db.xcc.test", "IPv4", &["10.245.0.9".to_owned()])
                    .replace("xcc-dns", "default")),
        )?;
        let address = cluster.load_balancer("tombolo-system", "ingress-edge")?;
        answers(&format!("-H 'Host: shop.test' http://{address}/"), 200)?;
        let service = |name: &str| {
            cluster.kubectl(&format!(
                "get service {name} -n tombolo-system -o jsonpath={{.spec.clusterIP}}"
            ))
        };
        let dns = service("tombolo-dns")? + ":53";
        becomes(["10.245.0.9"], || dig(&dns, "db.xcc.test", "A"))?;

        for (role, has_routes) in [("proxy", true), ("dns", false)] {
            let pods = cluster.get(&format!(
                "pods -n tombolo-system -l app.kubernetes.io/component={role}"
            ))?;
            let uid = pods["items"][0]["metadata"]["uid"]
                .as_str()
                .context("there is no pod")?;
            let files = lab.dir().join(format!("pods/{uid}/tombolo/var"));
            let tokens = tools::output(Command::new("find").arg(&files).args(["-name", "token"]))?;
            assert_eq!(tokens.lines().count(), 1, "{tokens}");
            let token = std::fs::read_to_string(tokens.trim())?;
            let answer = curl(&format!(
                "--insecure -H 'Authorization: Bearer {token}' https://{}/api/v1/secrets",
                cluster.api_address()
            ))?;
            assert_eq!(answer.status, 401);
            let copy = std::fs::read_to_string(files.join("run/tombolo/copy/feed"))?;
            assert_eq!(
                (copy.contains("shop.test"), copy.contains("db.xcc.test")),
                (has_routes, !has_routes)
            );
        }
        let bindings = cluster.kubectl("get clusterrolebindings,rolebindings -A -o name")?;
        ensure!(
            !bindings.contains("tombolo-proxy") && !bindings.contains("tombolo-dns"),
            "{bindings}"
        );

        let feed = format!("https://{}:9902", service("tombolo-feed")?);
        for (account, audience, refusal) in [
            ("default", "tombolo.dev/feed", "403 Forbidden"),
            ("tombolo-dns", "tombolo.dev/feed", "403 Forbidden"),
            (
                "tombolo-proxy",
                "https://kubernetes.default.svc",
                "401 Unauthorized",
            ),
        ] {
            let flags = credentials(lab, &cluster, "tombolo-system", account, audience)?;
            let stranger = lab.tombolo(&format!(
                "run --roles proxy --admin-listen 127.0.0.1:0 --feed {feed} {flags}"
            ))?;
            stranger.wait_for_log(refusal)?;
        }

        // No flag names the class.
        let explain = |flags: &str| {
            let mut command = Command::new(tombolo_binary()?);
            command
                .args(["explain", "http://shop.test/", "--kubeconfig"])
                .arg(cluster.kubeconfig());
            tools::output(command.args(flags.split_whitespace()))
        };
        let explained = explain("")?;
        ensure!(explained.contains("Ingress default/shop"), "{explained}");
        ensure!(
            explain("--installation none").is_err() && explain("--ingress-class other").is_err()
        );
        Ok(())
    });
}

#[test]
fn a_proxy_never_goes_back_outlives_its_controllers_and_follows_their_return() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        cluster.kubectl("create serviceaccount proxy")?;
        cluster.apply(&(ingress("kept", "tombolo") + &ingress("gone", "tombolo")))?;
        let controller = |n: u8| {
            on_host(
                lab,
                &cluster,
                &format!(
                    "--roles controller --admin-listen 127.0.0.1:0 --feed-listen 127.0.0.{n}:9902 --feed-allow proxy=default/proxy"
                ),
            )
        };
        let first = controller(1)?;
        let flags = credentials(lab, &cluster, "default", "proxy", "tombolo.dev/feed")?;
        let copy = lab.dir().join("copy");
        // The flags of translation are the controller's, so this class counts for nothing.
        let start = || {
            proxy(
                lab,
                &format!(
                    "--feed https://127.0.0.1:9902,https://127.0.0.2:9902 {flags} --ingress-class other"
                ),
                &copy,
            )
        };
        // With no Service, an Ingress answers 500.
        let serves = |name: &str, status| {
            answers(&format!("-H 'Host: {name}.test' http://127.0.0.1/"), status).map(drop)
        };
        let fed = start()?;
        serves("gone", 500)?;

        let second = controller(2)?;
        second.signal(Signal::SIGSTOP)?;
        cluster.apply(&ingress("new", "tombolo"))?;
        serves("new", 500)?;
        first.signal(Signal::SIGSTOP)?;
        fed.wait_for_log("cannot follow the feed")?;
        second.signal(Signal::SIGCONT)?;
        cluster.apply(&ingress("newer", "tombolo"))?;
        eventually("the second controller to feed it", || {
            assert_eq!(curl("-H 'Host: new.test' http://127.0.0.1/")?.status, 500);
            ensure!(curl("-H 'Host: newer.test' http://127.0.0.1/")?.status == 500);
            Ok(())
        })?;

        drop((first, second, fed));
        let _fed = start()?;
        serves("newer", 500)?;
        becomes(true, || {
            Ok(curl("http://127.0.0.1:9900/metrics")?
                .body
                .contains("tombolo_feed_connected 0"))
        })?;

        // The newest object goes, so that none which is left has the version that the proxy has seen.
        cluster.kubectl("delete ingress gone newer")?;
        let _back = controller(1)?;
        serves("gone", 404)?;
        serves("kept", 500)
    });
}

#[test]
fn a_proxy_closes_a_rule_whose_guard_it_does_not_know() {
    tombolo_lab::run(|lab| {
        // Its last Model has an Ingress that keeps this address out.
        let recorded = include_str!("../../../crates/feed/tests/recorded/v1.jsonl");
        let newer = recorded.replace(r#""sources"]"#, r#""retina"]"#);
        for (stream, status) in [(recorded, 403), (&newer, 500)] {
            let fed = proxy(
                lab,
                "--feed https://127.0.0.1:9902",
                &lab.write("copy", stream)?,
            )?;
            answers("-H 'Host: shop.apps.test' http://127.0.0.1/0", status)?;
            assert_eq!(
                fed.logs().contains("too old to know the guard"),
                status == 500
            );
        }
        Ok(())
    });
}

fn proxy(lab: &Lab, flags: &str, copy: &Path) -> Result<Process> {
    ready(lab.tombolo(&format!(
        "run --roles proxy {flags} --feed-copy {}",
        copy.display()
    ))?)
}

fn credentials(
    lab: &Lab,
    cluster: &Cluster,
    namespace: &str,
    account: &str,
    audience: &str,
) -> Result<String> {
    tombolo_lab::feed::credentials(lab, cluster, namespace, account, audience)
        .map(|it| tombolo_lab::feed::flags(&it))
}
