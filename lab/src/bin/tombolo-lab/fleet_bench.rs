//! Times the fleet, and a plain client that makes the same writes to the same clusters.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchEvent,
    WatchParams,
};
use serde_json::{Value, json};
use tombolo_lab::{Cluster, Setup, eventually, tombolo_binary, tools};

const OBJECTS: usize = 1000;
/// As many as the fleet has in flight on one cluster.
const AT_ONCE: usize = 16;
const SAMPLES: usize = 31;
const PATIENCE: Duration = Duration::from_secs(300);
const COMPONENTS: &str = "components.eks.amazonaws.com";

#[derive(clap::Args)]
pub struct Args {
    /// How many rounds to take the median of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

type Objects = Api<DynamicObject>;
type Changes = BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>;

pub fn run(args: Args) -> Result<()> {
    tombolo_lab::run_program(|lab| {
        let [hub, east, west] = lab.clusters([Setup::api_server(); 3])?;
        hub.apply(&tools::output(Command::new(tombolo_binary()?).arg("crds"))?)?;
        hub.kubectl("wait --for condition=Established crd --all")?;
        for (name, member) in [("east", &east), ("west", &west)] {
            member.kubectl("create namespace xcc-dns")?;
            hub.kubectl(&format!(
                "create secret generic {name} --from-file value={}",
                member.kubeconfig().display()
            ))?;
            hub.kubectl(&format!("label secret {name} tombolo.dev/member=true"))?;
        }
        let start = || -> Result<_> {
            hub.kubectl("delete lease tombolo-fleet --ignore-not-found")?;
            let flags = "run --roles fleet --dns-route-zone fleet.test --kubeconfig";
            lab.tombolo(&format!("{flags} {}", hub.kubeconfig().display()))
        };

        let process = start()?;
        let [write, drift, failover] = latencies(lab, &hub, [&east, &west])?;
        println!("one plain write and its event  {:7.1} ms", write * 1e3);
        println!(
            "drift repair                   {:7.1} ms  {:.2} times",
            drift * 1e3,
            drift / write
        );
        println!(
            "name failover                  {:7.1} ms  {:.2} times",
            failover * 1e3,
            failover / write
        );
        drop(process);

        let maps = api(&hub, "default", COMPONENTS, "v1alpha1", "ConfigMap");
        let mut ratios = Vec::new();
        let copies = [&east, &west].map(|member| api(member, "default", "", "v1", "ConfigMap"));
        for round in 0..args.rounds {
            let plain = lab.block_on(in_step(&maps, &format!("plain-{round}"), Some(&copies)))?;
            lab.block_on(clear(&maps))?;
            let process = start()?;
            process.wait_for_log("connected")?;
            let fleet = lab.block_on(in_step(&maps, &format!("fleet-{round}"), None))?;
            drop(process);
            lab.block_on(clear(&maps))?;
            println!(
                "{OBJECTS} objects on 2 members     {fleet:7.2} s   plain client {plain:.2} s"
            );
            ratios.push(fleet / plain);
        }
        println!("in step                        {:.2} times", median(ratios));
        Ok(())
    })
}

/// Seconds from the first create on the hub until every object says `Created`. With `copies`, we
/// are the controller.
async fn in_step(maps: &Objects, prefix: &str, copies: Option<&[Objects; 2]>) -> Result<f64> {
    let mut changes = changes(maps).await?;
    let started = Instant::now();
    let writes = futures::stream::iter(0..OBJECTS).map(|at| async move {
        let name = format!("{prefix}-{at}");
        let data = json!({ "key": "value" });
        let spec =
            json!({ "clusterSelector": {}, "namespace": "default", "name": name, "data": data });
        apply(
            maps,
            &name,
            (&format!("{COMPONENTS}/v1alpha1"), "ConfigMap"),
            json!({ "spec": spec }),
        )
        .await?;
        let Some(copies) = copies else { return Ok(()) };
        merge(
            maps,
            &name,
            json!({ "metadata": { "finalizers": ["tombolo.dev/plain"] } }),
        )
        .await?;
        let copy = |member| apply(member, &name, ("v1", "ConfigMap"), json!({ "data": data }));
        futures::future::try_join_all(copies.iter().map(copy)).await?;
        let status = Patch::Merge(json!({ "status": { "status": "Created" } }));
        maps.patch_status(&name, &PatchParams::default(), &status)
            .await?;
        anyhow::Ok(())
    });
    let mut done = HashSet::new();
    let all_done = until(&mut changes, |object| {
        done.extend(
            object
                .metadata
                .name
                .clone()
                .filter(|_| object.data["status"]["status"] == "Created"),
        );
        done.len() == OBJECTS
    });
    tokio::try_join!(
        writes.buffer_unordered(AT_ONCE).try_collect::<()>(),
        all_done
    )?;
    Ok(started.elapsed().as_secs_f64())
}

/// Empties the hub, so that each round starts alike.
async fn clear(maps: &Objects) -> Result<()> {
    let names = maps
        .list(&ListParams::default())
        .await?
        .into_iter()
        .filter_map(|object| object.metadata.name);
    let deletions = futures::stream::iter(names).map(|name| async move {
        merge(maps, &name, json!({ "metadata": { "finalizers": null } })).await?;
        anyhow::Ok(maps.delete(&name, &Default::default()).await.map(drop)?)
    });
    deletions.buffer_unordered(AT_ONCE).try_collect().await
}

/// The medians of a plain write, a repair and a failover, each from the start of the write that
/// causes it to the event.
fn latencies(lab: &tombolo_lab::Lab, hub: &Cluster, members: [&Cluster; 2]) -> Result<[f64; 3]> {
    let rule =
        "{host: web.fleet.test, http: {paths: [{backend: {serviceName: web, servicePort: 80}}]}}";
    for (kind, payload) in [
        ("Ingress", format!("rules: [{rule}]")),
        ("ConfigMap", "data: {key: wanted}".to_owned()),
    ] {
        let spec = format!("{{clusterSelector: {{}}, namespace: default, name: web, {payload}}}");
        hub.apply(&format!(
            "apiVersion: {COMPONENTS}/v1alpha1\nkind: {kind}\nmetadata: {{name: web}}\nspec: {spec}"
        ))?;
    }
    for (at, member) in members.into_iter().enumerate() {
        member.apply(
            "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\naddressType: IPv4\nendpoints: [{addresses: [10.245.0.1]}]\n\
             metadata: {name: web, labels: {kubernetes.io/service-name: web}}",
        )?;
        member.kubectl("create configmap plain")?;
        let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": format!("10.246.0.{at}") }] } } });
        eventually("the copy", || {
            member.kubectl(&format!(
                "patch ingress web --subresource status --type merge -p '{status}'"
            ))
        })?;
    }
    eventually("the name", || {
        members[0].get("endpointslices -n xcc-dns")?["items"]
            .get(0)
            .map(drop)
            .context("none")
    })?;
    let maps = api(members[0], "default", "", "v1", "ConfigMap");
    let [backends, names] = ["default", "xcc-dns"].map(|within| {
        api(
            members[0],
            within,
            "discovery.k8s.io",
            "v1",
            "EndpointSlice",
        )
    });
    lab.block_on(async {
        let mut map_changes = changes(&maps).await?;
        let mut name_changes = changes(&names).await?;
        let mut samples = [const { Vec::new() }; 3];
        for at in 0..SAMPLES {
            let value = at.to_string();
            let write = merge(&maps, "plain", json!({ "data": { "key": value } }));
            samples[0].push(
                time(
                    write,
                    until(&mut map_changes, |it| it.data["data"]["key"] == value),
                )
                .await?,
            );

            let is_ready = at % 2 == 1;
            let endpoints =
                json!([{ "addresses": ["10.245.0.1"], "conditions": { "ready": is_ready } }]);
            let gateway = format!("10.246.0.{}", u8::from(!is_ready));
            let moved = until(&mut name_changes, |it| {
                it.data["endpoints"][0]["addresses"][0] == gateway
            });
            samples[2].push(
                time(
                    merge(&backends, "web", json!({ "endpoints": endpoints })),
                    moved,
                )
                .await?,
            );

            // The fleet takes a quicker run of edits to one object for a fight, and backs off.
            if at % 4 == 3 {
                tokio::time::sleep(Duration::from_millis(2100)).await;
            }
            let edit = merge(&maps, "web", json!({ "data": { "key": "edited" } }));
            samples[1].push(
                time(
                    edit,
                    until(&mut map_changes, |it| it.data["data"]["key"] == "wanted"),
                )
                .await?,
            );
        }
        Ok(samples.map(median))
    })
}

async fn time(
    write: impl Future<Output = Result<()>>,
    event: impl Future<Output = Result<()>>,
) -> Result<f64> {
    tokio::time::sleep(Duration::from_millis(20)).await;
    let started = Instant::now();
    tokio::try_join!(write, event)?;
    Ok(started.elapsed().as_secs_f64())
}

async fn changes(api: &Objects) -> Result<Changes> {
    let version = api
        .list(&ListParams::default().limit(1))
        .await?
        .metadata
        .resource_version
        .unwrap_or_default();
    Ok(api.watch(&WatchParams::default(), &version).await?.boxed())
}

async fn until(
    changes: &mut Changes,
    mut is_awaited: impl FnMut(&DynamicObject) -> bool,
) -> Result<()> {
    loop {
        let event = tokio::time::timeout(PATIENCE, changes.try_next())
            .await??
            .context("the watch ended")?;
        if matches!(&event, WatchEvent::Added(object) | WatchEvent::Modified(object) if is_awaited(object))
        {
            return Ok(());
        }
    }
}

async fn apply(
    api: &Objects,
    name: &str,
    (version, kind): (&str, &str),
    mut object: Value,
) -> Result<()> {
    (object["apiVersion"], object["kind"]) = (json!(version), json!(kind));
    object["metadata"]["name"] = json!(name);
    Ok(api
        .patch(name, &PatchParams::apply("plain"), &Patch::Apply(object))
        .await
        .map(drop)?)
}

async fn merge(api: &Objects, name: &str, patch: Value) -> Result<()> {
    Ok(api
        .patch(name, &PatchParams::default(), &Patch::Merge(patch))
        .await
        .map(drop)?)
}

fn api(cluster: &Cluster, namespace: &str, group: &str, version: &str, kind: &str) -> Objects {
    Api::namespaced_with(
        cluster.client(),
        namespace,
        &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
    )
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
