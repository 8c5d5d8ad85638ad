//! `tombolo explain`, `tombolo status` and `tombolo check --against-cluster`.

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Lab, Setup};

use crate::support::*;

const URL: &str = "http://shop.xcc.test:8080/";
const SLICE: &str = "---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
 addressType: IPv4, ports: [{port: 3000}], endpoints: [{addresses: [10.245.0.9]}]}
";

/// The exit status and the output of a command that ends by itself.
fn tombolo(args: &str) -> Result<(i32, String)> {
    let output = std::process::Command::new(tombolo_lab::tombolo_binary()?)
        .args(args.split_whitespace())
        .output()?;
    Ok((
        output.status.code().context("killed")?,
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

fn explain(lab: &Lab, manifests: &str, url: &str) -> Result<(i32, String)> {
    tombolo(&format!(
        "explain {url} --files {}",
        lab.write("case.yaml", manifests)?.display()
    ))
}

#[test]
fn explain_traces_a_good_request_and_names_the_cause_of_each_common_mistake() {
    tombolo_lab::run(|lab| {
        let good = SHOP.to_owned()
            + SLICE
            + &dns_slice("shop", "*.xcc.test", "IPv4", &["127.0.0.1".to_owned()]);
        let expected = "\
ok   name      shop.xcc.test resolves to 127.0.0.1
ok   gateway   Gateway default/shop, at 127.0.0.1
ok   listener  Gateway default/shop listener http, for any host
ok   route     HTTPRoute default/shop rule 0 (prefix /)
ok   backend   Service default/web:80 takes 100% of requests
ok   endpoints 1 of 1 can take it
                 10.245.0.9:3000 is ready
";
        assert_eq!(explain(lab, &good, URL)?, (0, expected.to_owned()));

        let backend = |edited: &str| good.replace("- name: web\n          port: 80", edited);
        let https = good.replace(
            "protocol: HTTP",
            "protocol: HTTPS\n      tls: {certificateRefs: [{name: shop}]}",
        );
        let foreign = gateway_api(
            "HTTPRoute",
            "shop, namespace: team",
            "parentRefs: [{name: shop, namespace: default}], hostnames: [team.xcc.test]",
        );
        let rival = gateway_api(
            "HTTPRoute",
            "a",
            "parentRefs: [{name: shop}], hostnames: [shop.xcc.test], rules: [{backendRefs: [{name: web, port: 80}]}]",
        );
        let disputed = backend("- {name: web, port: 80}\n        - {name: hashed, port: 80}")
            + &SLICE.replace("web", "hashed")
            + "---\n{apiVersion: v1, kind: Service, metadata: {name: hashed, annotations: {konghq.com/upstream-policy: p}}, spec: {ports: [{port: 80}]}}
---\n{apiVersion: configuration.konghq.com/v1beta1, kind: KongUpstreamPolicy, metadata: {name: p}, spec: {algorithm: latency}}";
        let mistakes = [
            (
                backend("- {name: web, port: 3000}"),
                URL,
                1,
                "Service default/web has no TCP port 3000; it has 80",
            ),
            (
                good.clone(),
                "http://shop.xcc.test/",
                1,
                "the ports that are served: 8080",
            ),
            (
                backend("- {name: web, namespace: team, port: 80}"),
                URL,
                1,
                "add a ReferenceGrant to team from HTTPRoute in default",
            ),
            (
                good.replace(
                    "protocol: HTTP",
                    "protocol: HTTP\n      hostname: '*.example.com'",
                ),
                URL,
                1,
                "takes the hostname shop.xcc.test; they take *.example.com",
            ),
            (
                good.clone(),
                "http://www.xcc.test:8080/",
                1,
                "have the hostnames shop.xcc.test, not www.xcc.test",
            ),
            (
                good.clone() + &foreign,
                "http://team.xcc.test:8080/",
                1,
                "admits no routes from the namespace team; set its allowedRoutes",
            ),
            (
                good.replace("[10.245.0.9]", "[10.245.0.9], conditions: {ready: false}"),
                URL,
                1,
                "Service default/web has no ready endpoint",
            ),
            (
                https,
                "https://shop.xcc.test:8080/",
                1,
                "Secret default/shop does not exist; create it",
            ),
            (
                good.clone() + &class("a", "tombolo.dev/gateway"),
                URL,
                1,
                "GatewayClass tombolo is inactive: GatewayClass a is the active class",
            ),
            (
                good.clone() + &rival,
                URL,
                0,
                "HTTPRoute default/shop rule 0 (prefix /) also matches, but is shadowed",
            ),
            (
                disputed,
                URL,
                0,
                "KongUpstreamPolicy default/p is in conflict here",
            ),
        ];
        for (manifests, url, code, cause) in mistakes {
            let found = explain(lab, &manifests, url)?;
            ensure!(
                found.0 == code && found.1.contains(cause),
                "expected {code} and {cause:?}, got {}:\n{}",
                found.0,
                found.1
            );
        }
        Ok(())
    });
}

#[test]
fn from_a_hub_explain_traces_each_member_and_names_one_that_is_unreachable() {
    tombolo_lab::run(|lab| {
        let [hub, east, west] = lab.clusters([
            Setup::api_server(),
            Setup::gateway_api(),
            Setup::api_server(),
        ])?;
        tombolo_lab::fleet::prepare_hub(&hub)?;
        for (name, member) in [("east", &east), ("west", &west)] {
            hub.kubectl(&format!(
                "create secret generic {name}-kubeconfig --from-file value={}",
                member.kubeconfig().display()
            ))?;
            hub.kubectl(&format!(
                "label secret {name}-kubeconfig tombolo.dev/member=true"
            ))?;
        }
        east.apply(&(SHOP.to_owned() + SLICE))?;
        west.stop_api_server();
        let _tombolo = fleet::run_hub(lab, &hub, "")?;
        let at_hub = |command: &str| {
            tombolo(&format!(
                "{command} --kubeconfig {}",
                hub.kubeconfig().display()
            ))
        };
        tombolo_lab::eventually("both members to be traced", || {
            let (code, text) = at_hub(&format!("explain {URL}"))?;
            let (east, west) = text
                .split_once("Member default/west")
                .context(text.clone())?;
            ensure!(
                code == 1 && east.contains("10.245.0.9:3000 is ready") && !east.contains("FAIL"),
                "{text}"
            );
            ensure!(
                west.contains("the hub cannot read default/west") && west.contains("Unreachable"),
                "{text}"
            );
            Ok(())
        })?;
        let status: serde_json::Value = serde_json::from_str(&at_hub("status -o json")?.1)?;
        ensure!(
            status["members"][1]["name"] == "west" && status["members"][1]["health"] == "broken",
            "{status}"
        );
        Ok(())
    });
}

#[test]
fn status_follows_a_cluster_and_check_lays_files_over_it_without_writing() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        cluster.apply(&(SHOP.to_owned() + SLICE))?;
        let command =
            |command: &str| format!("{command} --kubeconfig {}", cluster.kubeconfig().display());
        let before = cluster.get("gateways,httproutes")?;
        let route = |backend: &str| {
            let spec = format!(
                "parentRefs: [{{name: shop}}], rules: [{{backendRefs: [{{name: {backend}, port: 80}}]}}]"
            );
            lab.write("route.yaml", gateway_api("HTTPRoute", "new", &spec))
        };
        ensure!(
            tombolo(&command(&format!(
                "check --against-cluster {}",
                route("web")?.display()
            )))?
            .0 == 0
        );
        let (code, text) = tombolo(&command(&format!(
            "check --against-cluster {}",
            route("wbe")?.display()
        )))?;
        ensure!(
            code == 1
                && text.contains("route.yaml:5")
                && text.contains("did you mean Service default/web?"),
            "{text}"
        );
        ensure!(cluster.get("gateways,httproutes")? == before);

        let _tombolo = on_host(lab, &cluster, "--bind-address 127.0.0.1")?;
        condition(&cluster, "gateway shop", "", "Programmed=True")?;
        let expected = "\
NAME           ADDRESSES           HEALTH
gateway/shop   127.0.0.1 on 8080   Ok

NAME             HOSTS           HEALTH
httproute/shop   shop.xcc.test   Ok

NAME             READY           HEALTH
service/web:80   1/1 endpoints   Ok
";
        assert_eq!(tombolo(&command("status"))?, (0, expected.to_owned()));
        ensure!(
            tombolo(&command("status -n other"))?
                .1
                .contains("Nothing of tombolo's in the namespace other")
        );

        let watch = lab.tombolo(&command("status -A --watch"))?;
        watch.wait_for_log("NAMESPACE")?;
        cluster.kubectl("annotate httproute shop konghq.com/plugins=login")?;
        ensure!(watch.wait_for_log("Broken")?.contains("httproute/shop"));
        let (code, text) = tombolo(&command("check --against-cluster"))?;
        ensure!(
            code == 1 && text.contains("would stop:   HTTPRoute default/shop"),
            "{text}"
        );
        Ok(())
    });
}
