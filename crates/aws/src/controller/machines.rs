//! A cluster's AWSMachines, which are CAPA's to run.

use kube::api::{DynamicObject, ListParams};
use kube::{Client, ResourceExt};
use tombolo_cluster::absent_is_none;

use super::resources::{self, items};
use crate::cluster::Cluster;
use crate::spec::Role;

/// Lists the machines. There are none where CAPA's CRD for them is not installed.
pub async fn list(client: &Client, cluster: &Cluster) -> kube::Result<Vec<DynamicObject>> {
    let params =
        ListParams::default().labels(&format!("cluster.x-k8s.io/cluster-name={}", cluster.name));
    let listed = resources::api(client, Some(&cluster.namespace), "AWSMachine")
        .list(&params)
        .await;
    Ok(absent_is_none(listed)?.into_iter().flatten().collect())
}

/// Describes the first machine that does not name the security groups it needs.
pub fn first_unfit(cluster: &Cluster, machines: &[DynamicObject]) -> Option<String> {
    let recorded = cluster.recorded_groups();
    machines.iter().find_map(|machine| {
        let references = items(&machine.data["spec"]["additionalSecurityGroups"]);
        let filters = references
            .iter()
            .flat_map(|reference| items(&reference["filters"]));
        let values: Vec<_> = filters
            .flat_map(|filter| items(&filter["values"]))
            .chain(references.iter().map(|group| &group["id"]))
            .collect();
        let is_named = |role: &Role| {
            let names = [
                Some(cluster.group_name(*role)),
                recorded.get(role.name()).map(|id| id.to_string()),
            ];
            names
                .into_iter()
                .flatten()
                .any(|name| values.iter().any(|value| **value == name))
        };
        let control_plane = machine
            .labels()
            .contains_key("cluster.x-k8s.io/control-plane")
            .then_some(Role::Controlplane);
        let missing = [Role::Node, Role::Lb]
            .into_iter()
            .chain(control_plane)
            .find(|role| !is_named(role))?;
        Some(format!(
            "AWSMachine {} does not name the security group {} in spec.additionalSecurityGroups; \
             under managed-by, CAPA gives a machine no other groups",
            machine.name_any(),
            cluster.group_name(missing)
        ))
    })
}
