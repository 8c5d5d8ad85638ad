//! Members that send more than the hub has room for.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Result, ensure};
use serde_json::json;
use tombolo_lab::fleet::prepare_hub;
use tombolo_lab::{Cluster, Setup};

use crate::support::fleet::{hub_command, is_gone, join, placed, reason, run_hub, shows};
use crate::support::under_caps;

#[test]
fn a_member_past_the_limit_keeps_its_copies_and_recovers() {
    tombolo_lab::run(|lab| {
        let [hub, east] = lab.clusters([Setup::api_server(); 2])?;
        prepare_hub(&hub)?;
        join(&hub, &east, "east", "--kinds ConfigMap")?;
        let process = run_hub(lab, &hub, "--fleet-max-member-mib 2")?;
        hub.apply(
            &["kept", "removed"]
                .map(|name| placed("ConfigMap", name, "", "cluster: east"))
                .concat(),
        )?;
        reason(&hub, "configmap.components kept", "Placed")?;
        reason(&hub, "configmap.components removed", "Placed")?;
        let uid = east.kubectl("get configmap kept -o jsonpath={.metadata.uid}")?;

        // Each fits, and only all together do not.
        for number in 0..25 {
            let name = format!("large-{number}");
            let text = "a".repeat(100_000);
            let metadata =
                json!({ "name": name, "labels": { "large": "" }, "annotations": { "text": text } });
            east.apply(
                &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })
                    .to_string(),
            )?;
        }
        reason(&hub, "fleetmember east", "TooLarge")?;
        ensure!(
            hub.get("fleetmember east")?
                .to_string()
                .contains("raise --fleet-max-member-mib")
        );
        reason(&hub, "configmap.components kept", "TooLarge")?;
        hub.kubectl("delete configmap.components removed --wait=false")?;
        shows(
            &hub,
            "configmap.components removed",
            ".status.status",
            "Deleting",
        )?;

        // A try that fails does not interrupt the outage, by which failover is timed.
        hub.kubectl("label secrets -l tombolo.dev/member early=true")?;
        process.wait_for_log("the member is still too large")?;
        ensure!(process.logs().matches(" connected").count() == 1);

        east.kubectl(
            "annotate namespaces -l large text- kubectl.kubernetes.io/last-applied-configuration-",
        )?;
        hub.kubectl("label secrets -l tombolo.dev/member retry=now")?;
        reason(&hub, "fleetmember east", "Connected")?;
        reason(&hub, "configmap.components kept", "Placed")?;
        is_gone(&east, "configmap removed")?;
        is_gone(&hub, "configmap.components removed")?;
        shows(&east, "configmap kept", ".metadata.uid", uid.trim())
    });
}

/// No real API server answers like this, so these members are stand-ins.
#[test]
fn endless_answers_stop_only_their_own_member() {
    tombolo_lab::run(|lab| {
        let [hub, east] = lab.clusters([Setup::api_server(); 2])?;
        prepare_hub(&hub)?;
        join(&hub, &east, "east", "--kinds ConfigMap")?;
        let floods = ["probe", "page", "pages", "line", "events", "error"];
        for flood in floods {
            add_stand_in(&hub, flood)?;
        }
        let command = hub_command(
            &hub,
            "--fleet-allow-insecure-kubeconfigs --fleet-max-member-mib 16",
        )?;
        let process = lab.spawn(
            "hub",
            under_caps()
                .arg(command.get_program())
                .args(command.get_args()),
        )?;

        for flood in floods {
            reason(&hub, &format!("fleetmember {flood}"), "TooLarge")?;
        }
        process.wait_for_log("watch{member=default/events}: cannot read")?;
        hub.apply(&placed("ConfigMap", "later", "", "cluster: east"))?;
        reason(&hub, "configmap.components later", "Placed")
    });
}

fn add_stand_in(hub: &Cluster, flood: &'static str) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let kubeconfig = json!({
        "current-context": "it",
        "contexts": [{ "name": "it", "context": { "cluster": "it" } }],
        "clusters": [{ "name": "it", "cluster": { "server": format!("http://{}", listener.local_addr()?) } }],
    });
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || answer(stream, flood));
        }
    });
    let metadata = json!({ "name": flood, "labels": { "tombolo.dev/member": "true" } });
    let data = json!({ "value": kubeconfig.to_string() });
    hub.apply(
        &json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data })
            .to_string(),
    )
}

fn answer(mut stream: TcpStream, flood: &str) -> io::Result<()> {
    let mut lines = BufReader::new(stream.try_clone()?)
        .lines()
        .map_while(Result::ok);
    let request = lines.next().unwrap_or_default();
    lines.find(String::is_empty);
    let is_probe = request.starts_with("GET /api ");
    let is_watch = request.contains("watch=true");
    let status = if is_watch && flood == "error" {
        "500 Failed"
    } else {
        "200 OK"
    };
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n")?;

    let object = |number: u64| {
        let metadata =
            json!({ "name": format!("a{number}"), "namespace": "a", "resourceVersion": "2" });
        json!({ "apiVersion": "v1", "kind": "A", "metadata": metadata, "status": "a".repeat(10_000), "spec": {} })
    };
    let mut endlessly = |part: &dyn Fn(u64) -> String| {
        (0..).try_for_each(|it| stream.write_all(part(it).as_bytes()))
    };
    let last = match (flood, is_probe, is_watch) {
        ("probe", true, _) => return endlessly(&|_| "a".repeat(4096)),
        (_, true, _) => json!({ "versions": ["v1"], "serverAddressByClientCIDRs": [] }),
        ("page", ..) | ("line", _, true) => return endlessly(&|_| r#"[{"a":0},"#.repeat(512)),
        ("error", _, true) => return endlessly(&|_| "a\n".repeat(2048)),
        ("events", _, true) => {
            return endlessly(&|it| format!("{{\"type\":\"ADDED\",\"object\":{}}}\n", object(it)));
        }
        ("pages", ..) => {
            json!({ "metadata": { "continue": "a" }, "items": (0..50).map(object).collect::<Vec<_>>() })
        }
        _ => json!({ "metadata": { "resourceVersion": "1" }, "items": [] }),
    };
    stream.write_all(last.to_string().as_bytes())
}
