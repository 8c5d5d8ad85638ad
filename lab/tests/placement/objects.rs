//! Objects as people really have them, on the member `east`.

use anyhow::{Result, ensure};
use serde_json::json;
use tombolo_lab::{Cluster, Process, eventually};

use crate::shell::{Fleet, has};
use crate::support::becomes;
use crate::support::fleet::{
    at_rest, has_written_nothing, is_gone, placed, reason, run_hub, shows,
};

const ORIGINALS: &str = include_str!("originals.yaml");
const CONTAINER: &str = ".spec.template.spec.containers";

/// What kubectl has applied to west is exported from there, and placed on east.
pub fn are_placed_as_kubectl_would(fleet: &Fleet<'_>) -> Result<()> {
    let [east, west, _] = &fleet.members;
    west.apply(ORIGINALS)?;
    west.kubectl("rollout status deployment/web -n real --timeout 60s")?;
    let shown = fleet.run(
        "kubectl --context west get namespace real -o yaml > real.yaml
         kubectl --context west get all,configmap,secret,serviceaccount,role,rolebinding,httproute -n real -o json > all.json
         tombolo fleet place real -f real.yaml -f all.json -l ring=canary | kubectl apply -f -"
    )?;
    has(
        &shown,
        &[
            "is left out: Deployment web makes it",
            "kube-root-ca.crt is left out",
            "only without --server-side",
        ],
    )?;
    reason(&fleet.hub, "placement real", "Forbidden")?;
    eventually("status to say what to do", || {
        let message =
            fleet.hub.get("placement real")?["status"]["members"][0]["message"].to_string();
        has(
            &message,
            &["add ConfigMap to --kinds of tombolo fleet join"],
        )
    })?;
    fleet.run("tombolo fleet join east --kinds '*' | kubectl --context east apply -f -")?;
    reason(&fleet.hub, "placement real", "Placed")?;

    // The route names a Gateway that does not admit it.
    eventually("the route's fault to show", || {
        let status = fleet.hub.get("placement real")?["status"].to_string();
        has(
            &status,
            &["HTTPRoute real/web: Gateway shop/shop: Accepted=False"],
        )
    })?;
    for (what, field) in [
        ("configmap texts", "data"),
        ("secret db", "data"),
        ("role reader", "rules"),
    ] {
        let get =
            |member: &Cluster| anyhow::Ok(member.get(&format!("{what} -n real"))?[field].clone());
        ensure!(get(east)? == get(west)?, "{what} is {}", get(east)?);
    }
    shows(
        east,
        "deployment web -n real",
        &format!("{CONTAINER}[0].env[*].value"),
        "/a $(PATH__0):/b 1",
    )?;
    shows(
        east,
        "job once -n real",
        ".spec.suspend}{.spec.ttlSecondsAfterFinished",
        "true",
    )
}

pub fn drift_is_repaired_and_controllers_are_not_fought(fleet: &Fleet<'_>) -> Result<()> {
    let east = &fleet.members[0];
    let edit = |what: &str, manager: &str, path: &str, value: serde_json::Value| {
        let patch = json!([{ "op": "replace", "path": path, "value": value }]);
        east.kubectl(&format!(
            "patch {what} -n real --field-manager {manager} --type json -p '{patch}'"
        ))
    };
    let web = "deployment web -n real";
    for (field, value, path, expected) in [
        ("name", json!("other"), "[*].name", "web"),
        (
            "ports/0/containerPort",
            json!(81),
            "[0].ports[*].containerPort",
            "3000",
        ),
        (
            "env/2/name",
            json!("OTHER"),
            "[0].env[*].name",
            "PATH__0 PATH MODE",
        ),
    ] {
        edit(
            "deployment web",
            "kubectl-edit",
            &format!("/spec/template/spec/containers/0/{field}"),
            value,
        )?;
        shows(east, web, &format!("{CONTAINER}{path}"), expected)?;
    }

    // An edit that wipes our marks does not make the copy a stranger.
    fleet.run("kubectl create configmap texts -n real --from-literal a=b --dry-run=client -o yaml | kubectl --context east replace -f -")?;
    shows(east, "configmap texts -n real", ".data.yes", "no")?;

    let selector =
        || anyhow::Ok(east.get("service web -n real")?["spec"]["selector"]["app"].clone());
    eventually("the hub to give way", || {
        if selector()? != "theirs" {
            edit(
                "service web",
                "rollouts",
                "/spec/selector",
                json!({ "app": "theirs" }),
            )?;
        }
        let note = fleet.hub.get("placement real")?["status"]["members"][0]["note"].to_string();
        has(
            &note,
            &["Service real/web: .spec.selector is left to rollouts"],
        )
    })?;
    ensure!(selector()? == "theirs");
    Ok(())
}

pub fn pass_between_hub_objects(fleet: &Fleet<'_>) -> Result<()> {
    let east = &fleet.members[0];
    let uid = || anyhow::Ok(east.get("configmap shared")?["metadata"]["uid"].clone());
    let wrapper = |cluster: &str| {
        placed(
            "ConfigMap",
            "shared",
            "",
            &format!("cluster: {cluster}, data: {{old: a}}"),
        )
    };
    fleet.hub.apply(&wrapper("east"))?;
    reason(&fleet.hub, "configmap.components shared", "Placed")?;
    let before = uid()?;
    let own = "---\napiVersion: tombolo.dev/v1alpha1\nkind: Placement\nmetadata: {name: own}\n\
               spec: {clusterSelector: {matchLabels: {ring: canary}}, \
               manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {new: b}}]}";
    fleet.hub.apply(&(wrapper("nowhere") + own))?;
    shows(east, "configmap shared", ".data", r#"{"new":"b"}"#)?;
    fleet
        .hub
        .kubectl("delete configmap.components shared --timeout 60s")?;
    ensure!(uid()? == before, "it was made again");
    Ok(())
}

pub fn need_no_write_from_a_new_leader(fleet: &Fleet<'_>, old: Process) -> Result<Process> {
    at_rest("fleet_writes_total")?;
    drop(old);
    let new = run_hub(fleet.lab, &fleet.hub, "--dns-route-zone fleet.test")?;
    has_written_nothing()?;
    Ok(new)
}

pub fn go_with_their_watches(fleet: &Fleet<'_>) -> Result<()> {
    let [east, west, _] = &fleet.members;
    let watches = || {
        let metrics = west.kubectl("get --raw /metrics")?;
        let is_counted = |line: &&str| {
            line.starts_with("apiserver_longrunning_requests{")
                && line.contains(r#"resource="customresourcedefinitions""#)
        };
        let counts = metrics
            .lines()
            .filter(is_counted)
            .filter_map(|it| it.rsplit(' ').next()?.parse::<u32>().ok());
        anyhow::Ok(counts.sum::<u32>())
    };
    // Deleted copies are watched for as long as their tombstones last, but a CRD is left in place.
    let before = watches()?;
    fleet.hub.kubectl("delete placements --all --wait=false")?;
    is_gone(&fleet.hub, "placements")?;
    is_gone(west, "gateway,httproute,deployment,discount,secret -n shop")?;
    is_gone(east, "deployment,service,role,job -n real")?;
    is_gone(&fleet.hub, "placementrevisions")?;
    shows(west, "namespace shop", ".status.phase", "Active")?;
    becomes(before - 1, watches)
}
