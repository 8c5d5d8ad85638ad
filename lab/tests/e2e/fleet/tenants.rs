//! Two namespaces of one hub, each with a member of its own.

use anyhow::{Result, ensure};
use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Cluster, Setup};

use crate::support::fleet::{is_gone, join, placed, reason, run_hub, shows};

const RIVAL: &str = "namespace: rival";
const NAMES: &str = "endpointslices -n xcc-dns";

#[test]
fn a_rival_namespace_gets_no_member_or_name_of_another_and_cannot_stop_the_hub() {
    tombolo_lab::run(|lab| {
        let [hub, ours, theirs] = lab.clusters([Setup::api_server(); 3])?;
        prepare_hub(&hub)?;
        join(&hub, &ours, "east", "--kinds Ingress,ConfigMap")?;
        // The rival runs its member, and so decides what the CRDs there admit.
        theirs.apply(&printed("crds --member")?)?;
        let open = r#"{"type":"object","x-kubernetes-preserve-unknown-fields":true}"#;
        let patch = format!(
            r#"[{{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema","value":{open}}}]"#
        );
        theirs.kubectl(&format!(
            "patch crd serviceexports.multicluster.x-k8s.io --type json -p '{patch}'"
        ))?;
        theirs.kubectl("wait --for condition=Established crd --all")?;
        theirs.kubectl("create namespace xcc-dns")?;
        hub.kubectl("create namespace rival")?;
        hub.kubectl(&format!(
            "create secret generic own -n rival --from-file value={}",
            theirs.kubeconfig().display()
        ))?;
        hub.kubectl("label secret own -n rival tombolo.dev/member=true")?;
        let _process = run_hub(lab, &hub, "--dns-route-zone fleet.test")?;

        // Neither a name, a path, a selector nor a Cluster leads to the other namespace's Secret.
        hub.apply(
            &[
                placed("ConfigMap", "named", RIVAL, "cluster: east"),
                placed("ConfigMap", "path", RIVAL, "cluster: default/east"),
                placed("ConfigMap", "selected", RIVAL, "clusterSelector: {}"),
            ]
            .concat(),
        )?;
        reason(
            &hub,
            "configmap.components named -n rival",
            "MemberNotFound",
        )?;
        reason(&hub, "configmap.components path -n rival", "MemberNotFound")?;
        shows(
            &hub,
            "configmap.components selected -n rival",
            ".status.members[*].cluster",
            "own",
        )?;
        hub.apply(&format!(
            "apiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster\nmetadata: {{name: east, {RIVAL}}}"
        ))?;
        reason(
            &hub,
            "configmap.components named -n rival",
            "KubeconfigMissing",
        )?;
        hub.kubectl("delete cluster east -n rival")?;

        publish(&hub, "", &ours, "192.0.2.1")?;
        publish(&hub, RIVAL, &theirs, "203.0.113.1")?;

        theirs.kubectl("create service clusterip web --tcp 80")?;
        theirs.apply(
            "apiVersion: multicluster.x-k8s.io/v1beta1\nkind: ServiceExport\nmetadata: {name: web}\n\
             spec: {exportedLabels: junk, exportedAnnotations: [7]}",
        )?;
        shows(&theirs, "serviceimport web", ".metadata.name", "web")?;
        let deep = format!("{}{}", "[".repeat(300), "]".repeat(300));
        hub.apply(&placed(
            "Ingress",
            "deep",
            RIVAL,
            &format!("cluster: own, rules: {deep}"),
        ))?;
        hub.apply(&placed(
            "Ingress",
            "junk",
            RIVAL,
            "cluster: own, rules: 7, backend: [junk]",
        ))?;
        for name in ["deep", "junk"] {
            shows(
                &hub,
                &format!("ingress.components {name} -n rival"),
                ".status.conditions[0].status",
                "False",
            )?;
        }

        hub.apply(&placed(
            "Ingress",
            "later",
            "",
            "cluster: east, backend: {serviceName: web, servicePort: 80}",
        ))?;
        reason(&hub, "ingress.components later", "Placed")?;
        shows(&ours, NAMES, "..addresses[*]", "192.0.2.1")?;
        ensure!(ours.kubectl("get configmaps -o name")?.is_empty());
        is_gone(&ours, "ingress deep junk")
    });
}

/// Places an Ingress for the one hostname that both namespaces want, and waits until its member has
/// the name.
fn publish(hub: &Cluster, namespace: &str, member: &Cluster, address: &str) -> Result<()> {
    hub.apply(&placed(
        "Ingress",
        "shop",
        namespace,
        "clusterSelector: {}, rules: [{host: shop.fleet.test}]",
    ))?;
    shows(member, "ingress shop", ".metadata.name", "shop")?;
    let status = format!(r#"{{"status":{{"loadBalancer":{{"ingress":[{{"ip":"{address}"}}]}}}}}}"#);
    member.kubectl(&format!(
        "patch ingress shop --subresource status --type merge -p '{status}'"
    ))?;
    shows(member, NAMES, "..addresses[*]", address)
}
