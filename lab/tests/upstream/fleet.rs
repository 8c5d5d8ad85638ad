//! The samples of the controllers that the fleet replaces, and the official CRDs of Multi-Cluster
//! Services.

use anyhow::ensure;
use tombolo_lab::Setup;
use tombolo_lab::fleet::prepare_hub;

use crate::read;
use crate::support::fleet::{join, reason, run_hub, shows};

const SAMPLES: [(&str, &str); 12] = [
    ("clusterrole", "foobar-clusterrole"),
    ("clusterrolebinding", "foobar-clusterrolebinding"),
    ("serviceaccount", "foobar-serviceaccount"),
    ("configmap", "testconfigmap"),
    ("customresourcedefinition", "foos.blah.blu.com"),
    ("daemonset", "nginx-daemonset"),
    ("deployment", "nginx-deployment"),
    ("ingress", "remote-ingress-sample"),
    ("namespace", "sample"),
    ("secret", "remote-secret"),
    ("service", "remote-service-sample"),
    ("statefulset", "nginx-statefulset"),
];

#[test]
fn every_valid_sample_reaches_its_member() {
    tombolo_lab::run(|lab| {
        let [hub, eks_sample, foobar] = lab.clusters([Setup::api_server(); 3])?;
        prepare_hub(&hub)?;
        let flags = format!(
            "--multi-cluster-services --kinds {}",
            SAMPLES.map(|(kind, _)| kind).join(",")
        );
        for (member, name) in [(&eks_sample, "eks-sample"), (&foobar, "foobar")] {
            for plural in ["serviceexports", "serviceimports"] {
                member.apply(&read(&format!(
                    "mcs-api/multicluster.x-k8s.io_{plural}.yaml"
                ))?)?;
            }
            join(&hub, member, name, &flags)?;
        }
        let _process = run_hub(lab, &hub, "")?;
        let sample = |name: &str| read(&format!("aws-eks-cluster-controller/samples/{name}.yaml"));
        for (kind, name) in SAMPLES {
            hub.apply(&sample(&format!("components_v1alpha1_{kind}"))?)?;
            shows(
                &hub,
                &format!("{kind}.components"),
                ".items[0].status.status",
                "Created",
            )?;
            let member = if name.starts_with("foobar") {
                &foobar
            } else {
                &eks_sample
            };
            member.get(&format!("{kind} {name}"))?;
        }
        let bad = sample("components_v1alpha1_deployment_bad")?;
        ensure!(
            hub.apply(&bad)
                .is_err_and(|error| format!("{error:#}").contains("spec.name: Required value"))
        );
        hub.apply(&sample("cluster_v1alpha1_eks")?)?;
        reason(&hub, "fleetmember sample", "RoleNotAllowed")?;
        hub.kubectl("delete ekss sample")?;

        hub.kubectl("create namespace dev-team")?;
        hub.apply(&read(
            "cross-cluster-connectivity/dev-team-gateway-dns.yaml",
        )?)?;
        reason(
            &hub,
            "gatewaydns dev-team-gateway-dns -n dev-team",
            "NoMembers",
        )?;

        eks_sample.apply(
            "apiVersion: multicluster.x-k8s.io/v1alpha1\nkind: ServiceExport\nmetadata: {name: remote-service-sample}",
        )?;
        reason(
            &eks_sample,
            "serviceexport remote-service-sample",
            "Exported",
        )?;
        reason(&foobar, "serviceimport remote-service-sample", "Ready")
    });
}
