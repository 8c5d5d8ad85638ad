//! Under steady load, edits, rotations and rolling restarts fail no request. Run it with
//! `cargo xtask test --test churn -- --nocapture`.

use anyhow::ensure;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::json;
use tombolo_lab::{Authority, Load, Setup, curl};

mod support;

use support::*;

const ROUTE_EDITS: usize = 1000;
const ROTATIONS: usize = 100;
const RESTARTS: usize = 20;

#[test]
fn no_request_fails_while_routes_certificates_and_pods_change() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        let authority = Authority::new("test")?;
        in_pods(&cluster)?;
        let rotate = || {
            cluster.apply(
                &authority
                    .issue(&["shop.xcc.test"])?
                    .secret("default", "shop"),
            )
        };
        rotate()?;
        let https = "port: 8080\n    - {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: shop}]}}";
        cluster.apply(&(SHOP.replace("port: 8080", https) + &backend("other", 80)))?;
        cluster.kubectl("scale deployment web --replicas 2")?;
        for name in ["web", "other"] {
            roll_out(&cluster, &format!("deployment/{name}"))?;
        }
        cluster.kubectl("wait --for=condition=Programmed gateway/shop --timeout=90s")?;
        let address = cluster.load_balancer("default", "tombolo-shop")?;
        let request = format!("-H 'Host: shop.xcc.test' http://{address}:8080/");
        answers(&request, 200)?;

        let plain = Load::start(&format!("{address}:8080"), "shop.xcc.test", None)?;
        let secure = Load::start(&format!("{address}:443"), "shop.xcc.test", Some(&authority))?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            "gateway.networking.k8s.io",
            "v1",
            "HTTPRoute",
        ));
        let routes =
            kube::Api::<DynamicObject>::namespaced_with(cluster.client(), "default", &resource);
        for edit in 1..=ROUTE_EDITS {
            if edit % (ROUTE_EDITS / RESTARTS) == 1 {
                cluster.kubectl(&format!("set env deployment/web RESTART={edit}"))?;
            }
            let filter = json!({ "type": "ResponseHeaderModifier", "responseHeaderModifier": { "set": [{ "name": "x-edit", "value": edit.to_string() }] } });
            let backend =
                json!({ "name": if edit % 4 == 1 { "other" } else { "web" }, "port": 80 });
            let patch = Patch::Merge(
                json!({ "spec": { "rules": [{ "filters": [filter], "backendRefs": [backend] }] } }),
            );
            lab.block_on(routes.patch("shop", &PatchParams::default(), &patch))?;
            if edit % (ROUTE_EDITS / ROTATIONS) == 0 {
                rotate()?;
            }
            if edit % (ROUTE_EDITS / RESTARTS) == 0 {
                roll_out(&cluster, "deployment/web")?;
            }
        }
        becomes(true, || {
            Ok(curl(&request)?.header("x-edit") == Some(&ROUTE_EDITS.to_string()))
        })?;
        becomes(2, || {
            Ok(cluster
                .kubectl("get pods -l app=web -o name")?
                .lines()
                .count())
        })?;
        let plain = plain.finish()?;
        let secure = secure.finish()?;
        println!("{plain} requests over HTTP and {secure} over HTTPS, none failed");
        ensure!(plain > ROUTE_EDITS && secure > ROUTE_EDITS);
        Ok(())
    });
}
