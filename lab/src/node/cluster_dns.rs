//! A current CoreDNS as the cluster's DNS server, laid out as kubeadm does it.

use std::net::IpAddr;

use crate::Families;
use crate::network::service_address;

pub fn address(cluster: u8, families: Families) -> IpAddr {
    families.primary().address(service_address(cluster, 10))
}

pub fn manifests(address: IpAddr) -> String {
    include_str!("cluster_dns.yaml").replace("ADDRESS", &address.to_string())
}

pub fn resolv_conf(address: IpAddr, namespace: &str) -> String {
    format!(
        "nameserver {address}\nsearch {namespace}.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
    )
}
