//! The provider beside the real Cluster API and clusterctl, with moto. cert-manager and the control
//! plane provider are stand-ins.

#[expect(dead_code, reason = "it is shared with the other tests")]
#[path = "aws/rig.rs"]
mod rig;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tombolo_lab::compat::documents;
use tombolo_lab::{Authority, Cluster, HOST_ADDRESS, Lab, Setup, Tool, eventually, tools};

use crate::rig::*;

const CLUSTER_API: &str = "sigs.k8s.io/cluster-api";
const CONTROL_PLANES: &str = "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io";

#[test]
fn a_cluster_is_made_moved_and_deleted_under_the_older_contract() {
    made_moved_and_deleted("v1beta1");
}

#[test]
fn a_cluster_is_made_moved_and_deleted_under_the_newer_contract() {
    made_moved_and_deleted("v1beta2");
}

fn made_moved_and_deleted(contract: &str) {
    tools::install(&[Tool::Moto, Tool::Clusterctl, Tool::ClusterApi]).unwrap();
    let source = tools::go_module(CLUSTER_API).unwrap();
    tombolo_lab::run(|lab| {
        let _aws = start_aws(lab)?;
        lab.add_image("cluster-api-controller", &tools::path(Tool::ClusterApi)?);
        lab.add_image("tombolo-aws", &binary());
        let [first, second] = lab.clusters([Setup::node(); 2])?;
        write_repositories(lab, &first, &source, contract)?;
        for cluster in [&first, &second] {
            init(lab, cluster)?;
        }
        let before = eventually("moto", account)?;

        first.apply(&std::fs::read_to_string(example("cluster.yaml"))?)?;
        first.apply(
            "{apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlane, metadata: {name: demo},
              spec: {}, status: {initialization: {controlPlaneInitialized: true}}}",
        )?;
        is_provisioned(&first)?;
        first.kubectl("wait cluster demo --for jsonpath={.status.initialization.controlPlaneInitialized}=true --timeout 90s")?;
        let made = writes()?;
        ensure!(added(&before)?["Vpcs"] == 1);

        clusterctl(
            lab,
            &first,
            &format!("move --to-kubeconfig {}", second.kubeconfig().display()),
        )?;
        ensure!(
            first
                .kubectl("get clusters,awsclusters -o name")?
                .is_empty()
        );
        is_provisioned(&second)?;
        ensure!(writes()? == made, "the move changed AWS: {:?}", calls()?);

        second.kubectl("delete cluster demo --timeout 180s")?;
        ensure!(second.kubectl("get awsclusters -o name")?.is_empty());
        is_as_before(&before)
    });
}

#[test]
fn the_examples_machines_fit_the_crds_of_cluster_api_and_capa() {
    tools::path(Tool::Clusterctl).unwrap();
    let source = tools::go_module(CLUSTER_API).unwrap();
    let capa = tools::go_module("sigs.k8s.io/cluster-api-provider-aws/v2@v2.13.0").unwrap();
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        for crds in [
            source.join("core/config/crd/bases/cluster.x-k8s.io_machinedeployments.yaml"),
            source.join("bootstrap/kubeadm/config/crd/bases"),
            source.join("controlplane/kubeadm/config/crd/bases"),
            capa.join("config/crd/bases/infrastructure.cluster.x-k8s.io_awsmachinetemplates.yaml"),
        ] {
            cluster.kubectl(&format!("create -f {}", crds.display()))?;
        }
        cluster.kubectl("wait crd --all --for condition=Established --timeout 90s")?;
        let variables = "{CONTROLPLANE_GROUP: sg-1, NODE_GROUP: sg-2, LB_GROUP: sg-3, KUBERNETES_VERSION: v1.34.3}";
        lab.write("clusterctl.yaml", variables)?;
        let mut command = clusterctl_command(lab)?;
        command
            .args(["generate", "yaml", "--from"])
            .arg(example("machines.yaml"));
        cluster.apply(&tools::output(&mut command)?)
    });
}

fn example(name: &str) -> PathBuf {
    tools::repository().join("examples/aws").join(name)
}

/// Waits until Cluster API has taken over all that the contract has for it.
fn is_provisioned(cluster: &Cluster) -> Result<()> {
    cluster.kubectl("wait cluster demo --for condition=InfrastructureReady --timeout 180s")?;
    eventually("the Cluster to be provisioned", || {
        let object = cluster.get("cluster demo")?;
        let status = &object["status"];
        ensure!(
            status["initialization"]["infrastructureProvisioned"] == true,
            "{status}"
        );
        ensure!(items(&status["failureDomains"]).len() == 3, "{status}");
        ensure!(object["spec"]["controlPlaneEndpoint"]["port"] == 6443);
        Ok(())
    })
}

fn init(lab: &Lab, cluster: &Cluster) -> Result<()> {
    // clusterctl takes these two for an installed cert-manager.
    for kind in ["Issuer", "Certificate"] {
        cluster.install_crd(
            "cert-manager.io/v1",
            kind,
            &format!("{}s", kind.to_lowercase()),
            "Namespaced",
        )?;
    }
    cluster.apply(&bare_crd(
        "controlplane.cluster.x-k8s.io",
        "KubeadmControlPlane",
    ))?;
    cluster.kubectl(&format!(
        "label crd {CONTROL_PLANES} cluster.x-k8s.io/v1beta2=v1beta2 clusterctl.cluster.x-k8s.io="
    ))?;

    let services = ["ec2", "elasticloadbalancing", "sts"]
        .map(|name| format!("{name}=http://{HOST_ADDRESS}:4566"));
    let environment = json!({
        "AWS_ACCESS_KEY_ID": "controller",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "TOMBOLO_SERVICE_ENDPOINTS": format!("eu-west-1:{}", services.join(",")),
        "TOMBOLO_POLL_INTERVAL": "500ms",
        "TOMBOLO_WAIT_FOR_DNS": "false",
    });
    cluster.kubectl("create namespace tombolo-aws-system")?;
    let metadata = json!({"name": "tombolo-aws-credentials", "namespace": "tombolo-aws-system"});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": environment}).to_string())?;
    clusterctl(
        lab,
        cluster,
        "init --infrastructure tombolo --bootstrap - --control-plane - --wait-providers",
    )
}

/// Lays both providers out as clusterctl reads them from a folder, ours as the manual says.
fn write_repositories(lab: &Lab, cluster: &Cluster, source: &Path, contract: &str) -> Result<()> {
    let version = source
        .to_str()
        .and_then(|it| it.rsplit('@').next())
        .context("no version")?;
    let folder = format!("cluster-api/{version}");
    lab.write(
        &format!("{folder}/metadata.yaml"),
        std::fs::read(source.join("metadata.yaml"))?,
    )?;
    let core = lab.write(
        &format!("{folder}/core-components.yaml"),
        core_components(cluster, source)?,
    )?;

    let folder = "infrastructure-tombolo/v0.1.0";
    let metadata = include_str!("../deploy/metadata.yaml").replace("v1beta1", contract);
    lab.write(&format!("{folder}/metadata.yaml"), metadata)?;
    let components = include_str!("../deploy/infrastructure-components.yaml").to_owned()
        + &output(&format!("crds --contract {contract}"))?;
    let ours = lab.write(
        &format!("{folder}/infrastructure-components.yaml"),
        components,
    )?;

    let providers = json!([
        {"name": "cluster-api", "type": "CoreProvider", "url": core},
        {"name": "tombolo", "type": "InfrastructureProvider", "url": ours},
    ]);
    lab.write(
        "clusterctl.yaml",
        json!({"providers": providers}).to_string(),
    )
    .map(drop)
}

/// With the webhooks' certificate in place, as cert-manager would put it.
fn core_components(cluster: &Cluster, source: &Path) -> Result<String> {
    let authority = Authority::new("webhooks")?;
    let bundle = json!(ByteString(authority.pem().into_bytes()));
    let certificate = authority.issue(&["capi-webhook-service.capi-system.svc"])?;
    let built = cluster.kubectl(&format!(
        "kustomize {}",
        source.join("core/config/default").display()
    ))?;
    let mut text = String::new();
    for mut object in documents(&built)? {
        if let Some(config) = object.pointer_mut("/spec/conversion/webhook/clientConfig") {
            config["caBundle"] = bundle.clone();
        }
        for webhook in object
            .get_mut("webhooks")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            webhook["clientConfig"]["caBundle"] = bundle.clone();
        }
        text += &format!("---\n{object}\n");
    }
    Ok(text + "---\n" + &certificate.secret("capi-system", "capi-webhook-service-cert"))
}

fn clusterctl(lab: &Lab, cluster: &Cluster, args: &str) -> Result<()> {
    let mut command = clusterctl_command(lab)?;
    command
        .args(args.split(' '))
        .arg("--kubeconfig")
        .arg(cluster.kubeconfig());
    tools::output(&mut command).map(drop)
}

fn clusterctl_command(lab: &Lab) -> Result<Command> {
    let mut command = Command::new(tools::path(Tool::Clusterctl)?);
    command
        .env("XDG_CONFIG_HOME", lab.dir())
        .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true")
        .arg("--config")
        .arg(lab.dir().join("clusterctl.yaml"));
    Ok(command)
}
