//! Setting up a hub.

use std::process::Command;

use anyhow::Result;

use crate::{Cluster, tombolo_binary, tools};

/// What a `tombolo` command prints.
pub fn printed(args: &str) -> Result<String> {
    tools::output(Command::new(tombolo_binary()?).args(args.split_whitespace()))
}

/// Installs our CRDs, a minimal one for Cluster API's Cluster, and the fleet role's permissions.
pub fn prepare_hub(hub: &Cluster) -> Result<()> {
    hub.apply(&format!(
        "{}\n---\n{}---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: clusters.cluster.x-k8s.io}}\n\
         spec: {{group: cluster.x-k8s.io, scope: Namespaced, names: {{kind: Cluster, plural: clusters}}, versions: [{{name: v1beta1, \
         served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]}}",
        printed("crds")?,
        include_str!("../../examples/fleet/hub-rbac.yaml"),
    ))?;
    hub.kubectl("wait --for condition=Established crd --all")
        .map(drop)
}
