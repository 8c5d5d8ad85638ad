//! The status page of a controller, whose proxies are other pods.

use anyhow::{Context, ensure};
use tombolo_lab::{Setup, curl, eventually};

use crate::support::*;

#[test]
fn the_controllers_page_has_the_traffic_of_every_proxy() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        cluster.install_chart(
            "--set dns.enabled=false,controller.replicas=1,controller.args={--admin-listen=0.0.0.0:9900}",
        )?;
        cluster.apply(&(gateway("web", "tombolo", 80) + &redirect("moved", "web", 301)))?;
        let controller = cluster.kubectl(
            "get pods -A -l app.kubernetes.io/component=controller -o jsonpath={..status.podIP}",
        )?;
        eventually("the route's traffic", || {
            let gateway = cluster.get("gateway/web")?;
            let address = gateway["status"]["addresses"][0]["value"].as_str();
            curl(&format!("http://{}/", address.context("no address")?))?;
            let page = curl(&format!("http://{controller}:9900/api/picture"))?.json()?;
            let route = &page["columns"][2]["rows"][0];
            let points = route["chart"].as_array().context("no chart")?;
            ensure!(route["name"] == "moved" && points.iter().any(|it| it["rate"] != 0.0));
            ensure!(page["traffic"]["answered"] == 2, "{}", page["traffic"]);
            Ok(())
        })
    });
}
