//! Copies follow their hub objects, whatever happens to the hub's process or to a member.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tombolo_fleet::member;
use tombolo_lab::fleet::prepare_hub;
use tombolo_lab::{Cluster, Lab, Setup, curl};

use crate::support::fleet::{is_gone, join, placed, reason, run_hub, shows};

#[test]
fn copies_follow_their_hub_objects() {
    tombolo_lab::run(|lab| {
        let [hub, east, west] =
            lab.clusters([Setup::node(), Setup::api_server(), Setup::api_server()])?;
        prepare_hub(&hub)?;
        join(
            &hub,
            &east,
            "east",
            "--kinds ConfigMap,Ingress,Namespace,Deployment",
        )?;
        join(&hub, &west, "west", "--kinds ConfigMap")?;
        let process = run_hub(lab, &hub, "")?;
        let hung = add_hung_member(lab, &hub, &east)?;
        mirrors_and_repairs(&hub, &east)?;
        touches_only_its_own(&hub, &east)?;
        reason(&hub, "configmap.components stuck", "Unreachable")?;
        hub.kubectl("delete configmap.components stuck --wait=false")?;
        hub.kubectl("delete secret hung")?;
        is_gone(&hub, "configmap.components stuck")?;
        drop(hung);
        can_be_inspected(lab, &hub)?;
        outlasts_its_members(&hub, &east, &west)?;
        drop(process);
        survives_being_killed(lab, &hub, &east, &west)
    });
}

fn map(name: &str, metadata: &str, cluster: &str) -> String {
    placed(
        "ConfigMap",
        name,
        metadata,
        &format!("cluster: {cluster}, data: {{from: hub}}"),
    )
}

/// A member that accepts connections and never answers, with an object to place on it.
fn add_hung_member(lab: &Lab, hub: &Cluster, like: &Cluster) -> Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let kubeconfig = std::fs::read_to_string(like.kubeconfig())?;
    let kubeconfig = kubeconfig.replace(
        &like.api_address().to_string(),
        &listener.local_addr()?.to_string(),
    );
    hub.kubectl(&format!(
        "create secret generic hung --from-file value={}",
        lab.write("hung", kubeconfig)?.display()
    ))?;
    hub.kubectl("label secret hung tombolo.dev/member=true")?;
    hub.apply(&map("stuck", "", "hung"))?;
    Ok(listener)
}

fn can_be_inspected(lab: &Lab, hub: &Cluster) -> Result<()> {
    is_gone(hub, "fleetmember hung")?;
    lab.block_on(async {
        let hub = hub.client();
        let restrictions = member::Restrictions::default();
        let reports = member::list(&hub, None).await?;
        let found: Vec<_> = reports
            .iter()
            .map(|it| format!("{} {}", it.name, it.conditions[0].reason))
            .collect();
        ensure!(found == ["east Connected", "west Connected"], "{found:?}");
        member::connect(&hub, "default", "east", &restrictions)
            .await?
            .list_core_api_versions()
            .await?;
        ensure!(
            member::connect(&hub, "tenant", "east", &restrictions)
                .await
                .is_err_and(|it| it.reason == "MemberNotFound")
        );
        Ok(())
    })
}

fn mirrors_and_repairs(hub: &Cluster, east: &Cluster) -> Result<()> {
    let ingress = placed(
        "Ingress",
        "web",
        "finalizers: [other.test/hold]",
        "cluster: east, backend: {serviceName: web, servicePort: 80}",
    );
    let deployment = |strategy: &str| {
        let container = "{name: a, image: a, ports: [{name: http, containerPort: 80}], env: [{name: A, value: first}, {name: A, value: last}]}";
        let template =
            format!("{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{container}]}}}}");
        placed(
            "Deployment",
            "app",
            "",
            &format!(
                "cluster: east, replicas: 1, selector: {{matchLabels: {{a: b}}}}, template: {template}, {strategy}"
            ),
        )
    };
    hub.apply(&(ingress + &deployment("") + &placed("Secret", "denied", "", "cluster: east")))?;
    reason(hub, "secret.components denied", "Forbidden")?;
    shows(hub, "ingress.components web", ".status.status", "Created")?;
    shows(
        hub,
        "ingress.components web",
        ".metadata.finalizers[*]",
        "other.test/hold tombolo.dev/fleet",
    )?;
    east.kubectl(r#"patch ingress web --subresource status --type merge -p '{"status":{"loadBalancer":{"ingress":[{"ip":"10.0.0.1"}]}}}'"#)?;
    shows(
        hub,
        "ingress.components web",
        ".status.loadBalancer.ingress[0].ip",
        "10.0.0.1",
    )?;

    east.kubectl(r#"patch ingress web -p '{"metadata":{"labels":{"theirs":"kept"}},"spec":{"defaultBackend":{"service":{"name":"edited"}}}}'"#)?;
    shows(
        east,
        "ingress web",
        ".spec.defaultBackend.service.name}{.metadata.labels.theirs",
        "webkept",
    )?;
    east.kubectl("delete ingress web --wait=false")?;
    shows(
        east,
        "ingress web",
        ".spec.defaultBackend.service.port.number}{.metadata.labels.theirs",
        "80",
    )?;

    reason(hub, "deployment.components app", "Placed")?;
    let container = ".spec.template.spec.containers[0]";
    shows(
        east,
        "deployment app",
        &format!("{container}.env[*].value"),
        "last",
    )?;
    east.kubectl(r#"patch deployment app --type json -p '[{"op":"replace","path":"/spec/template/spec/containers/0/ports/0/containerPort","value":81}]'"#)?;
    shows(
        east,
        "deployment app",
        &format!("{container}.ports[*].containerPort"),
        "80",
    )?;

    east.kubectl(r#"patch deployment app --subresource scale --field-manager autoscaler --type merge -p '{"spec":{"replicas":7}}'"#)?;
    hub.apply(&deployment("strategy: {type: Recreate}"))?;
    shows(
        east,
        "deployment app",
        ".spec.strategy.type}{.spec.replicas",
        "Recreate7",
    )?;

    east.kubectl(r#"patch ingress web -p '{"metadata":{"finalizers":["other.test/slow"]}}'"#)?;
    hub.kubectl("delete ingress.components web --wait=false")?;
    reason(hub, "ingress.components web", "Terminating")?;
    east.kubectl(r#"patch ingress web --type merge -p '{"metadata":{"finalizers":null}}'"#)?;
    shows(
        hub,
        "ingress.components web",
        ".metadata.finalizers[*]",
        "other.test/hold",
    )?;

    hub.apply(&placed("Namespace", "precious", "", "cluster: east"))?;
    reason(hub, "namespace.components precious", "Placed")?;
    hub.kubectl("delete namespace.components precious --timeout 60s")?;
    shows(east, "namespace precious", ".status.phase", "Active")
}

fn touches_only_its_own(hub: &Cluster, east: &Cluster) -> Result<()> {
    for name in ["foreign", "inherited"] {
        east.kubectl(&format!("create configmap {name} --from-literal old=1"))?;
    }
    hub.kubectl("create namespace tenant")?;
    hub.apply(
        &(map("foreign", "", "east")
            + &map(
                "inherited",
                "finalizers: [configmap.components.eks.amazon.com]",
                "east",
            )),
    )?;
    hub.apply(
        &(map("named", "namespace: tenant", "east")
            + &placed(
                "ConfigMap",
                "selected",
                "namespace: tenant",
                "clusterSelector: {}",
            )),
    )?;
    shows(
        hub,
        "configmap.components named -n tenant",
        ".status.status",
        "EKS Cluster not found",
    )?;
    reason(hub, "configmap.components selected -n tenant", "NoMembers")?;
    is_gone(east, "configmap named selected")?;

    shows(east, "configmap inherited", ".data", r#"{"from":"hub"}"#)?;
    shows(
        hub,
        "configmap.components inherited",
        ".metadata.finalizers[*]",
        "tombolo.dev/fleet",
    )?;
    reason(hub, "configmap.components foreign", "NotOurs")?;
    shows(east, "configmap foreign", ".data", r#"{"old":"1"}"#)?;
    hub.kubectl("annotate configmap.components foreign tombolo.dev/adopt=true")?;
    reason(hub, "configmap.components foreign", "Placed")?;

    hub.apply(
        &map(
            "foreign",
            "annotations: {tombolo.dev/adopt: 'true'}",
            "east",
        )
        .replacen("name: foreign", "name: rival", 1),
    )?;
    reason(hub, "configmap.components rival", "NotOurs")?;
    hub.kubectl("delete configmap.components rival --timeout 60s")?;
    shows(east, "configmap foreign", ".data.from", "hub")
}

fn outlasts_its_members(hub: &Cluster, east: &Cluster, west: &Cluster) -> Result<()> {
    hub.apply(&(map("waits", "", "west") + &map("orphaned", "", "west")))?;
    shows(west, "configmap waits orphaned", "..data.from", "hub hub")?;
    west.stop_api_server();
    reason(hub, "fleetmember west", "Unreachable")?;
    ensure!(
        curl("http://127.0.0.1:9800/metrics")?
            .body
            .contains(r#"member_ready{namespace="default",member="west"} 0"#)
    );
    hub.kubectl("delete configmap.components waits orphaned --wait=false")?;
    hub.kubectl("annotate configmap.components orphaned tombolo.dev/orphan=true")?;
    hub.apply(&placed(
        "ConfigMap",
        "everywhere",
        "",
        "clusterSelector: {}",
    ))?;
    is_gone(hub, "configmap.components orphaned")?;
    shows(
        hub,
        "configmap.components everywhere",
        ".status.members[*].ready",
        "true false",
    )?;
    shows(
        hub,
        "configmap.components waits",
        ".status.status",
        "Deleting",
    )?;
    west.start_api_server()?;
    is_gone(hub, "configmap.components waits")?;
    shows(
        west,
        "configmap waits orphaned",
        "..metadata.name",
        "orphaned",
    )?;

    // A Cluster whose Secret is first refused, and then replaced.
    hub.kubectl(
        "create secret generic capi-kubeconfig --from-literal 'value=users: [{name: a, user: {exec: {command: a}}}]'",
    )?;
    hub.kubectl("label secret capi-kubeconfig cluster.x-k8s.io/cluster-name=capi")?;
    for cascade in ["foreground", "background"] {
        hub.apply("apiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster\nmetadata: {name: capi}")?;
        if cascade == "foreground" {
            reason(hub, "fleetmember capi", "KubeconfigRefused")?;
            let value = &hub.get("secret east-kubeconfig")?["data"]["value"];
            hub.kubectl(&format!(
                r#"patch secret capi-kubeconfig -p '{{"data":{{"value":{value}}}}}'"#
            ))?;
            hub.kubectl("delete configmap.components everywhere --timeout 60s")?;
        }
        hub.apply(&map(cascade, "", "capi"))?;
        shows(
            hub,
            &format!("configmap.components {cascade}"),
            ".status.status}{.metadata.ownerReferences[*].kind",
            "CreatedCluster",
        )?;
        hub.kubectl(&format!(
            "delete cluster capi --cascade={cascade} --timeout 90s"
        ))?;
        is_gone(hub, &format!("configmap.components {cascade}"))?;
        shows(east, &format!("configmap {cascade}"), ".data.from", "hub")?;
    }
    Ok(())
}

/// Each round kills the process while it creates some copies, moves others and deletes yet others.
fn survives_being_killed(lab: &Lab, hub: &Cluster, east: &Cluster, west: &Cluster) -> Result<()> {
    const ROUNDS: usize = 4;
    hub.kubectl("label secret east-kubeconfig name=east")?;
    hub.kubectl("label secret west-kubeconfig name=west")?;
    let mut random = StdRng::seed_from_u64(6);
    let batch = |round: usize, cluster: &str| -> String {
        (0..15)
            .map(|at| {
                map(
                    &format!("r{round}-{at:02}"),
                    &format!("labels: {{round: '{round}'}}"),
                    cluster,
                )
            })
            .collect()
    };
    // A Placement does the same within its list, and moves from member to member.
    let listed = |round: usize| -> String {
        let item = |name: String| {
            format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{listed: '{round}'}}}}}}"
            )
        };
        let items: Vec<_> = (0..10)
            .map(|at| item(format!("p{}", round * 5 + at)))
            .collect();
        let member = ["east", "west"][round / 2 % 2];
        format!(
            "---\napiVersion: tombolo.dev/v1alpha1\nkind: Placement\nmetadata: {{name: listed}}\n\
             spec: {{clusterSelector: {{matchLabels: {{name: {member}}}}}, manifests: [{}]}}\n",
            items.join(", ")
        )
    };
    for round in 2..2 + ROUNDS {
        hub.apply(&(batch(round, "east") + &batch(round - 1, "west") + &listed(round)))?;
        hub.kubectl(&format!(
            "delete configmap.components -l round={} --wait=false",
            round - 2
        ))?;
        let process = run_hub(lab, hub, "")?;
        process.wait_for_log("connected")?;
        std::thread::sleep(Duration::from_millis(random.random_range(0..600)));
    }
    let _process = run_hub(lab, hub, "")?;
    let rounds = |round: usize| vec![round.to_string(); 15].join(" ");
    shows(
        hub,
        "configmap.components -l round",
        "..labels.round",
        &format!("{} {}", rounds(ROUNDS), rounds(ROUNDS + 1)),
    )?;
    reason(hub, "placement listed", "Placed")?;
    let last = vec![(ROUNDS + 1).to_string(); 10].join(" ");
    shows(east, "configmap -l listed", "..labels.listed", &last)?;
    is_gone(west, "configmap -l listed")?;
    shows(
        east,
        "configmap -l round",
        "..labels.round",
        &rounds(ROUNDS + 1),
    )?;
    shows(
        west,
        "configmap -l round",
        "..labels.round",
        &rounds(ROUNDS),
    )
}
