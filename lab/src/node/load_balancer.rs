//! Gives Services of type LoadBalancer their addresses.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Service;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::Node;
use crate::network::load_balancer_address as address;
use crate::{Families, Family, LoadBalancers};

/// Which Service holds which address.
#[derive(Default)]
pub struct Assignments {
    by_uid: HashMap<Option<String>, Ipv4Addr>,
    /// The last address given out. A freed one comes round again last, so that stale clients fail
    /// plainly.
    cursor: u8,
}

impl Assignments {
    pub fn get(&self, service: &Service) -> Option<Ipv4Addr> {
        self.by_uid.get(&service.metadata.uid).copied()
    }

    pub fn update(&mut self, cluster: u8, services: &[Arc<Service>]) {
        let wishes: HashMap<_, _> = services
            .iter()
            .filter_map(|service| {
                let spec = service
                    .spec
                    .as_ref()
                    .filter(|spec| spec.type_.as_deref() == Some("LoadBalancer"))?;
                Some((&service.metadata.uid, spec.load_balancer_ip.as_deref()))
            })
            .collect();
        let fits = |wish: Option<&str>, address: Ipv4Addr| {
            wish.is_none_or(|wish| {
                wish.parse()
                    .is_ok_and(|it| Families::Dual.addresses(address).contains(&it))
            })
        };
        self.by_uid
            .retain(|uid, held| wishes.get(uid).is_some_and(|wish| fits(*wish, *held)));
        for (uid, wish) in wishes {
            if self.by_uid.contains_key(uid) {
                continue;
            }
            let hosts = (1..=u8::MAX)
                .chain([0])
                .map(|step| self.cursor.wrapping_add(step));
            let mut candidates = hosts
                .filter(|host| !matches!(host, 0 | 255))
                .map(|host| address(cluster, host));
            if let Some(free) = candidates
                .find(|it| fits(wish, *it) && !self.by_uid.values().any(|held| held == it))
            {
                self.by_uid.insert(uid.clone(), free);
                if wish.is_none() {
                    self.cursor = free.octets()[3];
                }
            }
        }
    }
}

/// Writes a Service's address into its status, unless it is there.
pub async fn publish(node: &Node, service: &Service, address: Option<Ipv4Addr>) -> Result<()> {
    let families = service
        .spec
        .iter()
        .flat_map(|spec| spec.ip_families.iter().flatten());
    let families = families.map(|name| {
        if name == "IPv6" {
            Family::V6
        } else {
            Family::V4
        }
    });
    let wanted: Vec<_> = match (address, node.setup.load_balancers) {
        (None, _) => Vec::new(),
        (Some(address), LoadBalancers::Addresses) => families
            .map(|it| (Some(it.address(address).to_string()), None))
            .collect(),
        (Some(address), LoadBalancers::Hostnames) => vec![(
            None,
            Some(format!(
                "lb-{}.elb.test",
                address.to_string().replace('.', "-")
            )),
        )],
    };
    let current = service
        .status
        .as_ref()
        .and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    let current = current
        .into_iter()
        .flatten()
        .map(|it| (it.ip.clone(), it.hostname.clone()));
    if current.eq(wanted.iter().cloned()) {
        return Ok(());
    }
    let ingress: Vec<_> = wanted
        .iter()
        .map(|(ip, hostname)| json!({ "ip": ip, "hostname": hostname }))
        .collect();
    let patch = Patch::Merge(json!({ "status": { "loadBalancer": { "ingress": ingress } } }));
    let api = Api::<Service>::namespaced(
        node.client.clone(),
        &service.namespace().unwrap_or_default(),
    );
    api.patch_status(&service.name_any(), &PatchParams::default(), &patch)
        .await?;
    Ok(())
}
