//! Upgrades a release of an older chart under load, with and without `rbac.clusterRoles`.
//!
//! The cluster serves kinds that can guard. A new pod that may not read one would never be ready.
//! The older release runs `$TOMBOLO_LAB_BINARY`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Lab, Load, Setup, curl, eventually};

const SHOP: &str = include_str!("../../../../examples/cluster/shop.yaml");
const INGRESS: &str = "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec: {ingressClassName: tombolo, defaultBackend: {service: {name: web, port: {number: 80}}}}
";

#[derive(clap::Args)]
pub struct Args {
    /// The chart to start from
    from: PathBuf,
    /// The program to upgrade to
    to: PathBuf,
}

pub fn run(lab: &Lab, args: &Args) -> Result<()> {
    lab.add_image("tombolo-next", &args.to);
    for cluster_roles in [true, false] {
        let setting = format!("rbac.clusterRoles={cluster_roles}");
        let values = if cluster_roles {
            setting.clone()
        } else {
            format!("{setting},watchNamespaces={{default}}")
        };
        let requests =
            upgrade(lab, &args.from, &values).with_context(|| format!("with {setting}"))?;
        println!("{setting}: the release is upgraded; {requests} requests, and none failed");
    }
    Ok(())
}

fn upgrade(lab: &Lab, old_chart: &Path, values: &str) -> Result<usize> {
    let cluster = lab.cluster(Setup::full())?;
    cluster.install_crd(
        "configuration.konghq.com/v1",
        "KongClusterPlugin",
        "kongclusterplugins",
        "Cluster",
    )?;
    cluster.install_crd(
        "gateway.envoyproxy.io/v1alpha1",
        "SecurityPolicy",
        "securitypolicies",
        "Namespaced",
    )?;
    cluster.helm(&format!(
        "install tombolo {} -n tombolo-system --create-namespace --wait --set dns.enabled=false,controller.replicas=1,{values}",
        old_chart.display()
    ))?;
    let backend = SHOP
        .find("apiVersion: v1\nkind: Service")
        .context("the example has no Service")?;
    cluster.apply(&format!("{}---{INGRESS}", &SHOP[backend..]))?;
    let address = cluster.load_balancer("tombolo-system", "ingress-tombolo")?;
    eventually("the Ingress to be served", || {
        ensure!(curl(&format!("http://{address}/"))?.status == 200);
        Ok(())
    })?;

    let load = Load::start(&format!("{address}:80"), "shop.test", None)?;
    cluster.helm("upgrade tombolo charts/tombolo -n tombolo-system --reuse-values --wait --set image.repository=tombolo-next")?;
    eventually("the old pods to end", || {
        let images = cluster.kubectl(
            "get pods -n tombolo-system -o jsonpath={.items[*].spec.containers[*].image}",
        )?;
        ensure!(
            images
                .split(' ')
                .all(|image| image.starts_with("tombolo-next")),
            "{images}"
        );
        Ok(())
    })?;
    let may_read_secrets = || {
        cluster.kubectl("auth can-i list secrets -n default --as system:serviceaccount:tombolo-system:tombolo-proxy").is_ok()
    };
    ensure!(
        may_read_secrets(),
        "the old proxies lost their rights while they ran"
    );
    cluster.helm("upgrade tombolo charts/tombolo -n tombolo-system --reuse-values --wait")?;
    let is_fed = cluster
        .get("service tombolo-feed -n tombolo-system")
        .is_ok();
    ensure!(
        is_fed == values.contains("clusterRoles=true") && may_read_secrets() != is_fed,
        "the proxies' rights do not follow the feed"
    );
    load.finish()
}
