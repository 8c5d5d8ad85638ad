//! The main job, from a cluster: a name resolves, and a request reaches its pod.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use tombolo_lab::{ADDRESS_POOL, Cluster, Load, Setup, Signal, curl, dig, eventually};

use crate::support::*;

const LEASE: &str = "lease -o jsonpath={.items[0].spec.holderIdentity}";

#[test]
fn a_name_resolves_a_request_reaches_its_pod_and_scaling_moves_traffic() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        let _tombolo = on_host(
            lab,
            &cluster,
            &format!("--address-pool {ADDRESS_POOL} --dns-route-zone apps.test"),
        )?;
        cluster.apply(&SHOP.replace("[shop.xcc.test]", "[shop.xcc.test, shop.apps.test]"))?;
        cluster.kubectl("wait --for=condition=Programmed gateway/shop --timeout=90s")?;
        let address =
            cluster.kubectl("get gateway shop -o jsonpath={.status.addresses[0].value}")?;
        cluster.kubectl("create namespace xcc-dns")?;
        cluster.apply(&dns_slice(
            "shop",
            "shop.xcc.test",
            "IPv4",
            std::slice::from_ref(&address),
        ))?;
        for name in ["shop.xcc.test", "shop.apps.test"] {
            becomes([address.as_str()], || dig("127.0.0.1:5300", name, "A"))?;
        }
        let request = format!("--resolve shop.xcc.test:8080:{address} http://shop.xcc.test:8080/");
        ensure!(answers(&request, 200)?.json()?["headers"]["X-Forwarded-Proto"][0] == "http");
        condition(
            &cluster,
            "httproute shop",
            "/parents/0",
            "ResolvedRefs=True",
        )?;
        ensure!(curl(&format!("http://{address}:8080/"))?.status == 404);

        cluster.kubectl("scale deployment web --replicas 3")?;
        becomes(3, || {
            Ok((0..9)
                .map(|_| pod(&request))
                .collect::<Result<BTreeSet<_>>>()?
                .len())
        })?;
        cluster.kubectl("scale deployment web --replicas 0")?;
        answers(&request, 503)?;
        cluster.kubectl("delete service web")?;
        answers(&request, 500)?;
        condition(
            &cluster,
            "httproute shop",
            "/parents/0",
            "ResolvedRefs=False/BackendNotFound",
        )
        .map(drop)
    });
}

#[test]
fn killing_the_leader_fails_no_request_and_another_writes_within_one_lease_duration() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        let replica = |n: u8| {
            on_host(
                lab,
                &cluster,
                &format!(
                    "--roles gateway --bind-address 127.0.0.{n} --admin-listen 127.0.0.{n}:9900"
                ),
            )
        };
        let leader = replica(1)?;
        leader.wait_for_log("became the leader")?;
        let follower = replica(2)?;
        cluster.apply(SHOP)?;
        answers("-H 'Host: shop.xcc.test' http://127.0.0.2:8080/", 200)?;

        let load = Load::start("127.0.0.2:8080", "shop.xcc.test", None)?;
        leader.signal(Signal::SIGKILL)?;
        let killed = Timestamp::now();
        cluster.apply(&redirect("later", "shop", 301))?;
        let accepted = condition(&cluster, "httproute later", "/parents/0", "Accepted=True")?;
        load.finish()?;
        // The status has its own time, in whole seconds, which does not depend on how fast this
        // test polls.
        let written: Timestamp = accepted["lastTransitionTime"]
            .as_str()
            .context("no time")?
            .parse()?;
        println!(
            "the status was written {:#} after the kill",
            written.duration_since(killed)
        );
        ensure!(
            written <= killed + Duration::from_secs(15),
            "killed at {killed}, written at {written}"
        );

        follower.signal(Signal::SIGTERM)?;
        ensure!(follower.wait()?.success());
        ensure!(
            cluster.kubectl(&format!("get {LEASE}"))?.is_empty(),
            "the Lease was not released"
        );
        Ok(())
    });
}

#[test]
fn a_listener_whose_port_is_taken_recovers_when_it_is_free() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        let squatter = std::net::TcpListener::bind("0.0.0.0:8080")?;
        let _tombolo = on_host(lab, &cluster, "")?;
        cluster.apply(
            &(class("tombolo", "tombolo.dev/gateway")
                + &gateway("web", "tombolo", 8080)
                + &redirect("a", "web", 301)),
        )?;
        condition(
            &cluster,
            "gateway web",
            "/listeners/0",
            "Programmed=False/PortUnavailable",
        )?;
        condition(&cluster, "gateway web", "", "Programmed=False")?;
        drop(squatter);
        condition(&cluster, "gateway web", "", "Programmed=True")?;
        ensure!(curl("http://127.0.0.1:8080/")?.status == 301);
        Ok(())
    });
}

#[test]
fn an_idle_or_restarted_tombolo_writes_only_its_lease_and_keeps_the_status_of_others() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        let spec = "parentRefs: [{name: web}, {name: theirs}]";
        cluster.apply(
            &(class("tombolo", "tombolo.dev/gateway")
                + &gateway("web", "tombolo", 8080)
                + &gateway_api("HTTPRoute", "a", spec)),
        )?;
        let theirs = r#"{"parentRef":{"name":"theirs"},"controllerName":"example.com/other","conditions":[
            {"type":"Accepted","status":"True","reason":"Accepted","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}"#;
        cluster.kubectl(&format!(
            r#"patch httproute a --subresource status --type merge -p '{{"status":{{"parents":[{theirs}]}}}}'"#
        ))?;
        let args = format!("--address-pool {ADDRESS_POOL} --lease-duration 3s");
        let first = on_host(lab, &cluster, &args)?;
        condition(&cluster, "gateway web", "", "Programmed=True")?;
        condition(&cluster, "httproute a", "/parents/1", "Accepted=True")?;
        becomes(["Accepted", "Active"], || events(&cluster, "tombolo"))?;
        renewals(&cluster, 2)?;

        let before = writes(&cluster)?;
        renewals(&cluster, 4)?;
        first.signal(Signal::SIGTERM)?;
        first.wait()?;
        let _second = on_host(lab, &cluster, &args)?;
        renewals(&cluster, 4)?;
        let after = writes(&cluster)?;
        ensure!(
            before.len() > 3 && before == after,
            "before: {before:#?}\nafter: {after:#?}"
        );

        cluster.kubectl("delete gateway web")?;
        becomes("example.com/other", || {
            cluster.kubectl("get httproute a -o jsonpath={.status.parents[*].controllerName}")
        })
    });
}

/// The API server's own count of every write that tombolo could make, failed ones too, but for
/// Leases.
fn writes(cluster: &Cluster) -> Result<Vec<String>> {
    let metrics = cluster.kubectl("get --raw /metrics")?;
    let is_write = |line: &str| {
        ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
            .iter()
            .any(|verb| line.contains(&format!("verb=\"{verb}\"")))
    };
    let is_ours = |line: &str| {
        [
            "gateway.networking",
            "events.k8s.io",
            "\"services\"",
            "\"ingresses\"",
            "APPLY",
        ]
        .iter()
        .any(|part| line.contains(part))
    };
    let counts = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total") && is_write(line) && is_ours(line)
    });
    Ok(counts
        .filter(|line| !line.contains("flowcontrol"))
        .map(str::to_owned)
        .collect())
}

fn renewals(cluster: &Cluster, count: usize) -> Result<()> {
    let mut seen = BTreeSet::new();
    eventually("the Lease to be renewed", || {
        seen.insert(cluster.kubectl("get lease -o jsonpath={.items[0].spec.renewTime}")?);
        ensure!(seen.len() > count);
        Ok(())
    })
}
