//! Which GatewayClass is active.

use anyhow::ensure;
use tombolo_lab::{Setup, curl};

use crate::support::*;

#[test]
fn deleting_the_active_class_promotes_the_next_even_under_a_finalizer() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        cluster.apply(
            &(class("a", "flomesh.io/gateway-controller")
                + &class("b", "flomesh.io/gateway-controller")
                + &class("theirs", "example.com/other")),
        )?;
        cluster.apply(&(gateway("on-a", "a", 8081) + &gateway("on-b", "b", 8082)))?;
        cluster
            .kubectl(r#"patch gatewayclass a --type merge -p '{"metadata":{"finalizers":["example.com/hold"]}}'"#)?;
        let untouched = cluster.get("gatewayclass theirs")?;
        let _tombolo = on_host(
            lab,
            &cluster,
            "--controller-name flomesh.io/gateway-controller",
        )?;

        condition(&cluster, "gatewayclass a", "", "Active=True")?;
        let inactive = condition(&cluster, "gatewayclass b", "", "Active=False/Inactive")?;
        ensure!(
            inactive["message"]
                .to_string()
                .contains("GatewayClass a is the active class")
        );
        condition(&cluster, "gateway on-a", "", "Programmed=True")?;
        condition(&cluster, "gateway on-b", "", "Programmed=False/Inactive")?;
        ensure!(curl("http://127.0.0.1:8082/").is_err());

        cluster.kubectl(
            r#"patch gatewayclass b --type merge -p '{"spec":{"description":"edited"}}'"#,
        )?;
        condition(&cluster, "gatewayclass b", "", "Active=False/Inactive")?;
        cluster.kubectl("delete gatewayclass a --wait=false")?;
        condition(&cluster, "gateway on-b", "", "Programmed=True")?;
        condition(&cluster, "gateway on-a", "", "Programmed=False/Inactive")?;
        for name in ["a", "b"] {
            becomes(["Accepted", "Active", "Inactive"], || {
                events(&cluster, name)
            })?;
        }
        ensure!(cluster.get("gatewayclass theirs")? == untouched);
        Ok(())
    });
}

#[test]
fn inactive_classes_can_be_served_beside_another_controller_without_writing_status() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        cluster.apply(
            &(class("a", "tombolo.dev/gateway")
                + &class("b", "tombolo.dev/gateway")
                + &gateway("web", "b", 8080)
                + &redirect("r", "web", 302)),
        )?;
        let before = cluster.get("gatewayclasses,gateways,httproutes")?;
        let silent = on_host(
            lab,
            &cluster,
            "--serve-inactive-classes --write-status=false",
        )?;
        silent.wait_for_log("became the leader")?;
        answers("http://127.0.0.1:8080/", 302)?;
        silent.signal(tombolo_lab::Signal::SIGTERM)?;
        silent.wait()?;
        ensure!(cluster.get("gatewayclasses,gateways,httproutes")? == before);

        cluster.kubectl("create service loadbalancer old --tcp 8080")?;
        cluster.kubectl(r#"patch service old --subresource status --type merge -p '{"status":{"loadBalancer":{"ingress":[{"hostname":"lb.example"}]}}}'"#)?;
        let _tombolo = on_host(
            lab,
            &cluster,
            "--serve-inactive-classes --publish-service default/old",
        )?;
        condition(&cluster, "gateway web", "", "Programmed=True")?;
        ensure!(
            cluster.get("gateway web")?["status"]["addresses"]
                == serde_json::json!([{ "type": "Hostname", "value": "lb.example" }])
        );
        Ok(())
    });
}
