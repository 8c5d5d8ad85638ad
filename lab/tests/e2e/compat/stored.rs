//! What a release has stored in a hub and two members, from which today's build must carry on.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tombolo_lab::compat::{self, Format, QUIET, Stored};
use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Cluster, Lab, Process, Setup, curl, eventually};

use super::script;
use crate::support::fleet::{is_gone, join, placed, reason, run_hub, shows};
use crate::support::kong::Kong;
use crate::support::{condition, gateway, gateway_api, on_host};

const JOIN_FLAGS: &str =
    "--kinds Namespace,ConfigMap,Deployment,HTTPRoute,Ingress --multi-cluster-services";
/// The admin ports of the controllers: east's, west's, and one on the hub that drives Kong.
const ADMINS: [&str; 3] = ["10.245.1.2:9900", "10.245.2.1:9900", "10.245.3.1:9900"];

/// East exposes its Gateways through Services, and west gives them addresses from a pool.
struct Fleet<'a> {
    lab: &'a Lab,
    format: &'a Format,
    hub: Cluster,
    east: Cluster,
    west: Cluster,
}

#[test]
fn todays_build_carries_on_from_what_was_stored() {
    tombolo_lab::run(|lab| {
        let _kong = Kong::start("127.0.0.1:8001", None)?;
        for format in Format::all()? {
            let fleet = Fleet::new(lab, &format)?;
            if format.is_recording() {
                record(&fleet)?;
            } else {
                carry_on(&fleet)?;
            }
        }
        Ok(())
    });
}

fn record(fleet: &Fleet) -> Result<()> {
    let Fleet {
        hub, east, west, ..
    } = fleet;
    fleet.join()?;
    for (name, cluster) in fleet.clusters() {
        cluster.apply(&fleet.format.input(&format!("{name}.yaml"))?)?;
    }
    let _processes = fleet.start()?;

    // No node runs, so this is the kubelet and the cloud.
    let ready = json!({"phase": "Running", "podIP": "10.245.1.1", "conditions": [{"type": "Ready", "status": "True"}]});
    set_status(east, "pod proxy -n tombolo-system", ready)?;
    for (service, address) in [
        ("tombolo-edge", "10.246.1.1"),
        ("ingress-tombolo -n tombolo-system", "10.246.1.2"),
    ] {
        let status = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
        set_status(east, &format!("service {service}"), status)?;
    }
    // A Gateway that comes and goes leaves a port and an address that are not to be reused yet.
    for member in [east, west] {
        condition(member, "gateway edge", "", "Programmed=True")?;
        member.apply(&gateway("gone", "tombolo", 80))?;
        eventually("an assignment", || {
            ensure!(assignments(member)?.to_string().contains("default/gone"));
            Ok(())
        })?;
        member.kubectl("delete gateway gone")?;
    }
    // The leader is new, so a deletion leaves a tombstone.
    reason(hub, "configmap.components deleted", "Placed")?;
    hub.kubectl("delete configmap.components deleted")?;
    shows(
        hub,
        "fleetmember east",
        ".status.tombstones[*].source",
        "deleted",
    )?;

    fleet.hold_what_is_served()?;
    let stored = eventually("the clusters to come to rest", || {
        let stored = fleet.read()?;
        sleep(QUIET);
        ensure!(fleet.read()? == stored);
        Ok(stored)
    })?;
    for ((name, _), stored) in fleet.clusters().into_iter().zip(stored) {
        fleet
            .format
            .write(&format!("stored-{name}"), &stored.into_record())?;
    }
    Ok(())
}

fn carry_on(fleet: &Fleet) -> Result<()> {
    fleet.restore()?;
    fleet.join()?;
    let before = fleet.read()?;
    let _processes = fleet.start()?;
    fleet.hold_what_is_served()?;
    fleet.wait_for_leaders_to_catch_up()?;
    let mut remade = Vec::new();
    for (before, after) in before.iter().zip(fleet.read()?) {
        remade.extend(before.remade_in(&after));
    }
    ensure!(remade.is_empty(), "{}", remade.join("\n"));

    // Doing nothing would have passed so far.
    continues_the_assignments(fleet)?;
    owns_what_was_made(fleet)
}

fn continues_the_assignments(fleet: &Fleet) -> Result<()> {
    for (member, last, table) in [
        (&fleet.east, "lastPort", "ports"),
        (&fleet.west, "lastAddress", "addresses"),
    ] {
        let before = assignments(member)?;
        member.apply(&gateway("new", "tombolo", 80))?;
        let after = eventually("a new assignment", || {
            let after = assignments(member)?;
            ensure!(after[table] != before[table]);
            Ok(after)
        })?;
        let moved = compat::missing(table, &before[table], &after[table]);
        ensure!(moved.is_empty(), "{moved:?}");
        ensure!(after[last] != before[last], "{last} was reused at once");
    }
    Ok(())
}

fn owns_what_was_made(fleet: &Fleet) -> Result<()> {
    let Fleet {
        hub, east, west, ..
    } = fleet;
    // Only the manager that set a field removes it by leaving it out.
    for name in ["settings", "adopted"] {
        let patch = json!({"spec": {"data": {"dropped": null}}});
        hub.kubectl(&format!(
            "patch configmap.components {name} --type merge -p '{patch}'"
        ))?;
        shows(
            east,
            &format!("configmap {name}"),
            ".data",
            r#"{"kept":"1"}"#,
        )?;
    }

    east.apply(&fleet.format.input("late-copy.yaml")?)?;
    is_gone(east, "configmap deleted")?;

    // Only the hub object's mark says that it was on west.
    let patch = json!({"spec": {"cluster": "east", "clusterSelector": null}});
    hub.kubectl(&format!(
        "patch configmap.components settings --type merge -p '{patch}'"
    ))?;
    is_gone(west, "configmap settings")?;

    hub.kubectl(
        "delete httproute.components/shop ingress.components/old gatewaydns/all --timeout 90s",
    )?;
    west.kubectl("delete serviceexport shop")?;
    east.kubectl("delete gateway edge")?;
    for member in [east, west] {
        is_gone(member, "httproute shop")?;
        is_gone(member, "endpointslices -n xcc-dns")?;
        is_gone(member, "serviceimport shop")?;
    }
    is_gone(
        east,
        "services,endpointslices -l gateway.networking.k8s.io/gateway-name=edge",
    )
}

impl<'a> Fleet<'a> {
    fn new(lab: &'a Lab, format: &'a Format) -> Result<Self> {
        let member = Setup::gateway_api();
        let [hub, east, west] = lab.clusters([Setup::api_server(), member, member])?;
        for member in [&east, &west] {
            member.apply(&printed("crds --member")?)?;
        }
        prepare_hub(&hub)?;
        Ok(Self {
            lab,
            format,
            hub,
            east,
            west,
        })
    }

    fn clusters(&self) -> [(&str, &Cluster); 3] {
        [
            ("hub", &self.hub),
            ("east", &self.east),
            ("west", &self.west),
        ]
    }

    /// Credentials are in no record, so members join again after a restore.
    fn join(&self) -> Result<()> {
        join(&self.hub, &self.east, "east", JOIN_FLAGS)?;
        join(&self.hub, &self.west, "west", JOIN_FLAGS)
    }

    fn start(&self) -> Result<Vec<Process>> {
        let mut processes = Vec::new();
        // As in an upgrade, the proxy Pod listens before a controller asks it for its ports.
        let proxy = "--roles proxy,dns --exposure services --bind-address 10.245.1.1 --dns-listen 10.245.1.1:53";
        let west = "--exposure host --address-pool 10.245.2.128/25 --dns-listen 10.245.2.1:53";
        let kong = "--roles controller --kong-admin-url http://127.0.0.1:8001";
        for (cluster, flags, admin) in [
            (&self.east, proxy, "10.245.1.1:9900"),
            (
                &self.east,
                "--roles controller --exposure services",
                ADMINS[0],
            ),
            (&self.west, west, ADMINS[1]),
            (&self.hub, kong, ADMINS[2]),
        ] {
            let flags = format!(
                "{flags} --admin-listen {admin} --namespace tombolo-system --dns-route-zone fleet.test"
            );
            processes.push(on_host(self.lab, cluster, &flags)?);
        }
        processes.push(run_hub(self.lab, &self.hub, "--dns-route-zone fleet.test")?);
        Ok(processes)
    }

    fn read(&self) -> Result<Vec<Stored>> {
        let clusters = self.clusters().into_iter();
        clusters.map(|(_, cluster)| Stored::read(cluster)).collect()
    }

    fn restore(&self) -> Result<()> {
        for (name, cluster) in self.clusters() {
            let mut record = self.format.read(&format!("stored-{name}"))?;
            for object in record.as_object_mut().context("no objects")?.values_mut() {
                // They expired long ago.
                if let Some(Value::Array(tombstones)) = object.pointer_mut("/status/tombstones") {
                    for tombstone in tombstones {
                        tombstone["until"] = json!(Timestamp::now() + Duration::from_secs(600));
                    }
                }
            }
            Stored::restore(&record, cluster)?;
            // An API server drops the fields that today's CRDs do not know.
            eventually("the record to be served whole", || {
                let lost = compat::missing(name, &record, &json!(Stored::read(cluster)?.0));
                ensure!(lost.is_empty(), "{}", lost.join("\n"));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn hold_what_is_served(&self) -> Result<()> {
        self.format.hold_at_rest("served", || {
            let mut served = script::run(self.format, "served.txt", None)?;
            // Under another name, old and new replicas would both lead.
            for (name, cluster) in self.clusters() {
                let leases = cluster.kubectl("get leases -n tombolo-system -o name")?;
                served.add("leases", name, leases.lines().collect());
            }
            Ok(served)
        })
    }

    /// A leader that has dealt with a new object and has nothing queued has seen the old ones.
    fn wait_for_leaders_to_catch_up(&self) -> Result<()> {
        self.hub
            .apply(&placed("ConfigMap", "canary", "", "clusterSelector: {}"))?;
        reason(&self.hub, "configmap.components canary", "Placed")?;
        for member in [&self.east, &self.west] {
            // It attaches to no listener, and so changes no other status.
            let spec = "parentRefs: [{name: edge, sectionName: absent}]";
            member.apply(&gateway_api("HTTPRoute", "canary", spec))?;
            condition(member, "httproute canary", "/parents/0", "Accepted=False")?;
        }
        for admin in ADMINS {
            eventually("an idle leader", || {
                let metrics = curl(&format!("http://{admin}/metrics"))?.body;
                ensure!(metrics.contains("\ntombolo_leader 1\n"));
                ensure!(metrics.contains("\ntombolo_write_queue 0\n"));
                Ok(())
            })?;
        }
        sleep(QUIET);
        Ok(())
    }
}

fn set_status(cluster: &Cluster, object: &str, status: Value) -> Result<()> {
    let patch = json!({ "status": status });
    eventually(object, || {
        cluster.kubectl(&format!(
            "patch {object} --subresource status --type merge -p '{patch}'"
        ))
    })?;
    Ok(())
}

fn assignments(member: &Cluster) -> Result<Value> {
    let text = member.kubectl(
        "get configmaps -n tombolo-system -l tombolo.dev/instance -o jsonpath={..data.*}",
    )?;
    Ok(serde_json::from_str(&text)?)
}
