//! A tenant's malformed objects and odd text, which a real API server lets through.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{Cluster, Setup, curl};

use crate::support::*;

const TEXT: &str = "<img src=x onerror=alert(1)>\r\nX-Forged: 1\nERROR forged\u{1b}[2J";

fn create(
    cluster: &Cluster,
    version: &str,
    kind: &str,
    name: &str,
    mut object: Value,
) -> Result<()> {
    (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
    (object["metadata"]["name"], object["metadata"]["namespace"]) = (name.into(), "other".into());
    cluster.apply(&object.to_string())
}

fn route(cluster: &Cluster, name: &str, annotations: Value, rule: Value) -> Result<()> {
    // A route with no valid rule is not served at all.
    let valid = json!({ "matches": [{ "path": { "value": "/valid" } }] });
    let parents = json!([{ "name": "web", "namespace": "default" }]);
    let spec = json!({ "parentRefs": parents, "hostnames": [format!("{name}.test")], "rules": [rule, valid] });
    let route = json!({ "metadata": { "annotations": annotations }, "spec": spec });
    create(
        cluster,
        "gateway.networking.k8s.io/v1",
        "HTTPRoute",
        name,
        route,
    )
}

#[test]
fn a_tenants_objects_break_no_other_route_and_their_text_stays_text() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        install_kong_crds(&cluster)?;
        cluster.kubectl("create namespace other")?;
        let open = gateway("web", "tombolo", 8080)
            .replace("8080", "8080, allowedRoutes: {namespaces: {from: All}}");
        cluster.apply(
            &(class("tombolo", "tombolo.dev/gateway") + &open + &redirect("shop", "web", 301)),
        )?;

        let redirect = |to: Value| json!({ "type": "RequestRedirect", "requestRedirect": to });
        let set = json!({ "set": [{ "name": "X-A", "value": TEXT }] });
        let edit = json!({ "type": "ResponseHeaderModifier", "responseHeaderModifier": set });
        let location = redirect(
            json!({ "path": { "type": "ReplaceFullPath", "replaceFullPath": format!("/{TEXT}") } }),
        );
        route(
            &cluster,
            "header",
            json!({}),
            json!({ "filters": [edit, redirect(json!({}))] }),
        )?;
        route(
            &cluster,
            "location",
            json!({}),
            json!({ "filters": [location] }),
        )?;
        route(
            &cluster,
            "backend",
            json!({}),
            json!({ "backendRefs": [{ "name": TEXT, "port": 80 }] }),
        )?;
        route(
            &cluster,
            "plugin",
            json!({ "konghq.com/plugins": "deep" }),
            json!({}),
        )?;
        let backend = json!({ "service": { "name": "a", "port": { "number": 80 } } });
        let spec = json!({ "ingressClassName": "tombolo", "defaultBackend": backend, "tls": [{ "secretName": "a" }] });
        let annotations = json!({ "nginx.ingress.kubernetes.io/denylist-source-range": TEXT });
        create(
            &cluster,
            "networking.k8s.io/v1",
            "Ingress",
            "a",
            json!({ "metadata": { "annotations": annotations }, "spec": spec }),
        )?;
        let named =
            json!({ "annotations": { "connectivity.tanzu.vmware.com/dns-hostname": TEXT } });
        create(
            &cluster,
            "discovery.k8s.io/v1",
            "EndpointSlice",
            "a",
            json!({ "metadata": named, "addressType": "IPv4", "endpoints": [] }),
        )?;
        let deep = (0..300).fold(json!(1), |inner, _| json!({ "a": inner }));
        create(
            &cluster,
            "configuration.konghq.com/v1",
            "KongPlugin",
            "deep",
            json!({ "plugin": "acl", "config": deep }),
        )?;
        create(
            &cluster,
            "configuration.konghq.com/v1beta1",
            "KongUpstreamPolicy",
            "deep",
            json!({ "spec": { "algorithm": TEXT, "slots": deep } }),
        )?;

        let tombolo = on_host(
            lab,
            &cluster,
            "--dns-namespace other --ingress-http-port 8081",
        )?;
        answers("http://127.0.0.1:8080/", 301)?;
        for name in ["header", "location", "backend", "plugin"] {
            let response = answers(
                &format!("http://127.0.0.1:8080/ -H 'Host: {name}.test'"),
                500,
            )?;
            ensure!(
                response.header("x-forged").is_none() && !response.body.contains("<img"),
                "{response:?}"
            );
        }
        condition(
            &cluster,
            "httproute backend -n other",
            "/parents/0",
            "ResolvedRefs=False",
        )?;

        // The page's script puts these strings into text nodes, which the browser test checks.
        let page = curl("http://127.0.0.1:9900/api/overview")?;
        ensure!(
            page.header("content-type") == Some("application/json")
                && page.header("x-content-type-options") == Some("nosniff")
        );
        ensure!(
            page.json()?.to_string().contains("<img src=x"),
            "{}",
            page.body
        );
        let status = lab.tombolo(&format!(
            "status -A --kubeconfig {}",
            cluster.kubeconfig().display()
        ))?;
        status.wait()?;
        for text in [tombolo.logs(), status.logs()] {
            let is_forged =
                |line: &str| line.starts_with("ERROR forged") || line.contains(['\r', '\u{1b}']);
            ensure!(
                text.contains("<img src=x") && !text.lines().any(is_forged),
                "{text}"
            );
        }
        drop(tombolo);

        let kong = kong::Kong::start("127.0.0.1:8001", None)?;
        let _tombolo = on_host(
            lab,
            &cluster,
            "--kong-admin-url http://127.0.0.1:8001 --lease-duration 3s --namespace other",
        )?;
        becomes(true, || {
            Ok(kong
                .routes()?
                .contains(&"httproute.default.shop.0.0".to_owned()))
        })?;
        ensure!(!kong.config()?.to_string().contains("X-Forged"));
        Ok(())
    });
}
