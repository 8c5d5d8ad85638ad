//! tombolo in pods, with a Service for each Gateway.

use tombolo_lab::{Load, Setup};

use crate::support::*;

#[test]
fn replacing_every_replica_fails_no_request_and_keeps_the_service_and_the_status() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        in_pods(&cluster)?;
        cluster.apply(SHOP)?;
        cluster.kubectl("wait --for=condition=Programmed gateway/shop --timeout=90s")?;
        let address = cluster.load_balancer("default", "tombolo-shop")? + ":8080";
        answers(&format!("-H 'Host: shop.xcc.test' http://{address}/"), 200)?;
        let objects = || cluster.kubectl("get service/tombolo-shop gateway/shop -o yaml");
        let before = objects()?;

        let load = Load::start(&address, "shop.xcc.test", None)?;
        cluster.kubectl("-n tombolo-system rollout restart deployments")?;
        roll_out(&cluster, "-n tombolo-system deployments")?;
        becomes(3, || {
            Ok(cluster
                .kubectl("-n tombolo-system get pods -o name")?
                .lines()
                .count())
        })?;
        load.finish()?;
        assert_eq!(objects()?, before, "the Service or the Gateway was written");

        let endpoints = || {
            cluster.kubectl(
                "get endpointslice tombolo-shop-ipv4 -o jsonpath={.endpoints[*].conditions.ready}",
            )
        };
        becomes("true true", endpoints)?;
        cluster.kubectl("delete endpointslice tombolo-shop-ipv4")?;
        becomes("true true", endpoints)?;
        let uid = || cluster.kubectl("get service tombolo-shop -o jsonpath={.metadata.uid}");
        let first = uid()?;
        cluster.kubectl("delete gatewayclass tombolo")?;
        becomes("", || {
            cluster.kubectl("get endpointslice tombolo-shop-ipv4 --ignore-not-found")
        })?;
        cluster.apply(SHOP)?;
        becomes("true true", endpoints)?;
        assert_eq!(uid()?, first, "the Service was recreated");

        cluster.kubectl("delete gatewayclass tombolo")?;
        cluster.apply(&class("tombolo", "example.com/other"))?;
        becomes("", || {
            cluster.kubectl(
                "get services,endpointslices -l app.kubernetes.io/managed-by=tombolo -o name",
            )
        })
    });
}
