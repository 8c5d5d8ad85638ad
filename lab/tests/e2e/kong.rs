//! Kong as the data plane, against a stand-in for its Admin API.

use anyhow::ensure;
use serde_json::json;
use tombolo_lab::{Authority, Setup, Signal};

use crate::support::kong::{FLAGS, Kong};
use crate::support::*;

const BASE: &str = r#"---
{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {konghq.com/upstream-policy: fast}}, spec: {ports: [{port: 80}]}}
---
{apiVersion: configuration.konghq.com/v1beta1, kind: KongUpstreamPolicy, metadata: {name: fast}, spec: {algorithm: latency}}
---
{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {name: login}, plugin: jwt, configFrom: {secretKeyRef: {name: login, key: config}}}
"#;
const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {config: 'key: hunter2'}}";

fn route(name: &str, annotations: &str) -> String {
    let spec = format!(
        "parentRefs: [{{name: kong}}], rules: [{{matches: [{{path: {{value: /{name}}}}}], backendRefs: [{{name: web, port: 80}}]}}]"
    );
    gateway_api(
        "HTTPRoute",
        &format!("{name}, annotations: {{{annotations}}}"),
        &spec,
    )
}

fn tcp_ingress(name: &str) -> String {
    format!(
        "---\n{{apiVersion: configuration.konghq.com/v1beta1, kind: TCPIngress, metadata: {{name: {name}, annotations: {{kubernetes.io/ingress.class: kong}}}}}}\n"
    )
}

fn base() -> String {
    class("kong", "konghq.com/kic-gateway-controller")
        + &gateway("kong", "kong", 80)
        + BASE
        + &route("open", "")
}

#[test]
fn what_kong_rejects_is_left_out_and_status_says_what_it_took() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        let kong = Kong::start("127.0.0.1:8001", None)?;
        install_kong_crds(&cluster)?;
        cluster.apply(
            &(base() + &route("private", "konghq.com/plugins: login") + &tcp_ingress("early")),
        )?;
        // One that nests too deeply for our parser must hide no other plugin, whether listed or
        // watched.
        let deep = |name: &str| {
            let config = "{\"a\":".repeat(200) + "1" + &"}".repeat(200);
            cluster.apply(&format!("{{apiVersion: configuration.konghq.com/v1, kind: KongPlugin, metadata: {{name: {name}}}, plugin: acl, config: {config}}}"))
        };
        deep("listed")?;
        let args = format!("{FLAGS} --kong-admin-url http://127.0.0.1:8001");
        let tombolo = on_host(lab, &cluster, &args)?;
        let policy = |expected| {
            condition(
                &cluster,
                "kongupstreampolicy fast",
                "/ancestors/0",
                expected,
            )
        };

        // A TCPIngress holds back the first push.
        tombolo.wait_for_log("--kong-force-takeover")?;
        condition(&cluster, "gateway kong", "", "Programmed=False/Pending")?;
        policy("Programmed=False/Pending")?;
        ensure!(kong.state().answers.is_empty());
        cluster.kubectl("delete tcpingress early")?;
        condition(&cluster, "gateway kong", "", "Programmed=True")?;
        policy("Programmed=True")?;

        // A plugin that cannot be read fails its route closed, until its Secret appears.
        ensure!(
            kong.config()?["services"][1]["routes"][0]["plugins"][0]["name"]
                == "request-termination"
        );
        condition(
            &cluster,
            "httproute private",
            "/parents/0",
            "ResolvedRefs=False",
        )?;
        deep("watched")?;
        cluster.apply(SECRET)?;
        becomes(json!({ "key": "hunter2" }), || {
            Ok(kong.config()?["plugins"][0]["config"].clone())
        })?;

        // A rejected plugin closes its route. A TCPIngress that comes later stops nothing.
        kong.state().broken.push("login".to_owned());
        cluster.apply(&(tcp_ingress("late") + &route("more", "")))?;
        becomes(
            [
                "httproute.default.more.0.0",
                "httproute.default.open.0.0",
                "httproute.default.private.0.0",
            ],
            || kong.routes(),
        )?;
        condition(
            &cluster,
            "httproute private",
            "/parents/0",
            "Programmed=False/KongConfigurationApplyFailed",
        )?;
        becomes(["KongConfigurationApplyFailed"], || {
            events(&cluster, "login")
        })?;
        becomes(["NotTranslated"], || events(&cluster, "late"))?;

        ensure!(
            kong.config()?["services"][2]["routes"][0]["plugins"][0]["name"]
                == "request-termination"
        );

        // Without a policy that Kong rejects, the defaults apply.
        kong.state().broken.push("fast".to_owned());
        cluster
            .kubectl(r#"patch kongupstreampolicy fast --type merge -p '{"spec":{"slots":100}}'"#)?;
        becomes(json!("round-robin"), || {
            Ok(kong.config()?["upstreams"][0]["algorithm"].clone())
        })?;
        becomes(["KongConfigurationApplyFailed"], || {
            events(&cluster, "fast")
        })?;
        policy("Programmed=False")?;
        kong.state().broken.pop();
        cluster
            .kubectl(r#"patch kongupstreampolicy fast --type merge -p '{"spec":{"slots":200}}'"#)?;
        policy("Programmed=True")?;

        // A rejected global plugin stops the push.
        let before = kong.config()?;
        kong.state().broken.push("everywhere".to_owned());
        cluster.apply(
            "{apiVersion: configuration.konghq.com/v1, kind: KongClusterPlugin, plugin: acl,
              metadata: {name: everywhere, labels: {global: 'true'}, annotations: {kubernetes.io/ingress.class: kong}}}",
        )?;
        cluster
            .kubectl(r#"patch kongupstreampolicy fast --type merge -p '{"spec":{"algorithm":"least-connections"}}'"#)?;
        tombolo.wait_for_log("it rejected the global KongClusterPlugin everywhere")?;
        policy("Programmed=False/Pending")?;
        ensure!(kong.config()? == before);
        cluster.kubectl("delete kongclusterplugin everywhere")?;
        policy("Programmed=True")?;
        ensure!(
            !(tombolo.logs() + &cluster.kubectl("get events,httproutes,gateways -A -o yaml")?)
                .contains("hunter2")
        );

        ensure!(!tombolo.logs().contains("cannot read"));

        // The takeover is on record, so the TCPIngress holds nothing back after both have restarted.
        tombolo.signal(Signal::SIGTERM)?;
        tombolo.wait()?;
        kong.state().loaded = None;
        let _tombolo = on_host(lab, &cluster, &args)?;
        becomes(3, || Ok(kong.routes()?.len()))
    });
}

#[test]
fn each_discovered_instance_is_pushed_to_on_change_or_when_empty_and_errors_are_retried() {
    tombolo_lab::run(|lab| {
        let authority = Authority::new("test")?;
        let certificate = authority.issue(&["kong.test"])?;
        let first = Kong::start("127.0.0.2:8444", Some(&certificate))?;
        let second = Kong::start("127.0.0.3:8444", Some(&certificate))?;
        let _hanging = std::net::TcpListener::bind("127.0.0.1:8444")?;
        for kong in [&first, &second] {
            kong.state().token = Some("sesame".to_owned());
        }
        first.state().faults = vec![504, 500, 413, 503, 429];
        let manifests = |endpoints: &str| {
            format!(
                "{}---\n{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{{name: admin-tls, port: 8444}}],
                  metadata: {{name: admin, labels: {{kubernetes.io/service-name: admin}}}},
                  endpoints: [{{addresses: [127.0.0.1]}}, {{addresses: [127.0.0.2], conditions: {{ready: false}}}}, {endpoints}]}}\n",
                base()
            )
        };
        let file = lab.write(
            "kong.yaml",
            manifests("{addresses: [127.0.0.3], conditions: {terminating: true}}"),
        )?;
        let token = lab.write("token", "wrong\n")?;
        let ca = lab.write("ca.crt", authority.pem())?;
        let tombolo = lab.tombolo(&format!(
            "run {FLAGS} --files {} --kong-admin-service default/admin --kong-admin-token-file {} --kong-admin-ca-file {} --kong-admin-server-name kong.test",
            file.display(),
            token.display(),
            ca.display()
        ))?;
        tombolo.wait_for_log("401 Unauthorized; check --kong-admin-token")?;
        lab.write("token", "sesame\n")?;
        becomes([429, 503, 413, 500, 504, 201], || {
            Ok(first.state().answers.clone())
        })?;
        ensure!(second.state().status_calls == 0);

        lab.write("kong.yaml", manifests("{addresses: [127.0.0.3]}"))?;
        becomes(first.config()?, || second.config())?;
        first.let_it_look()?;
        ensure!(
            first.state().answers.len() == 6,
            "an unchanged configuration was pushed"
        );
        first.state().loaded = None;
        becomes(second.config()?, || first.config())?;
        ensure!(second.state().answers == [201]);

        let mut render = std::process::Command::new(tombolo_lab::tombolo_binary()?);
        let rendered = tombolo_lab::tools::output(
            render
                .args(["render", "kong"])
                .args(FLAGS.split(' '))
                .arg(&file),
        )?;
        ensure!(serde_json::from_str::<serde_json::Value>(&rendered)? == first.config()?);

        second.state().faults = vec![400];
        lab.write(
            "kong.yaml",
            manifests("{addresses: [127.0.0.3]}") + &route("more", ""),
        )?;
        tombolo.wait_for_log("named no object to leave out")?;
        becomes(2, || Ok(first.routes()?.len()))?;
        ensure!(!tombolo.logs().contains("sesame"));
        Ok(())
    });
}
