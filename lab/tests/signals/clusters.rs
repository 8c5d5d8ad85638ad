//! Three peers that serve `site.yaml` from files.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use serde_json::json;
use tombolo_lab::{Authority, Certificate, Lab, Process};

use crate::support::*;

/// Each has the ports 8080, 8443 and 9900 on its address.
pub const CLUSTERS: [(&str, &str); 3] = [
    ("east", "127.0.0.1"),
    ("west", "127.0.0.2"),
    ("north", "127.0.0.3"),
];
/// Where echo-basic listens, and where nothing does.
pub const ALIVE: u16 = 3000;
pub const DEAD: u16 = 2999;

/// `flags` are in the order of [`CLUSTERS`].
pub fn start(lab: &Lab, flags: [&str; 3]) -> Result<Vec<Process>> {
    let authority = Authority::new("fleet")?;
    let peer = |(name, address): (&str, &str)| {
        let spec =
            json!({ "addresses": [format!("{address}:15443")], "caBundle": authority.pem() });
        format!(
            "---\n{{apiVersion: tombolo.dev/v1alpha1, kind: Peer, metadata: {{name: {name}}}, spec: {spec}}}\n"
        )
    };
    lab.write("all/site.yaml", include_str!("site.yaml"))?;
    lab.write("all/peers.yaml", CLUSTERS.map(peer).concat())?;
    set_certificate(lab, 60)?;
    let mut processes = Vec::new();
    for ((name, address), flags) in CLUSTERS.into_iter().zip(flags) {
        let secret = authority.issue(&[name])?.secret("default", "tombolo-peers");
        lab.write(&format!("{name}/secret.yaml"), secret)?;
        for service in ["shop", "cart"] {
            set_endpoints(lab, name, service, &[ALIVE])?;
        }
        let folder = lab.dir().display();
        processes.push(ready(lab.tombolo(&format!(
            "run --roles gateway --workers 2 --files {folder}/all {folder}/{name} --cluster-name {name} \
             --bind-address {address} --peer-listen {address}:15443 --admin-listen {address}:9900 {flags}"
        ))?)?);
    }
    processes.push(echo_backend(lab)?);
    answers("http://127.0.0.1:8080/ -H 'Host: shop.test'", 200)?;
    Ok(processes)
}

pub fn set_endpoints(lab: &Lab, cluster: &str, service: &str, ports: &[u16]) -> Result<()> {
    let slice = |port| {
        format!(
            "---\n{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{{port: {port}}}], \
             metadata: {{name: {service}-{port}, labels: {{kubernetes.io/service-name: {service}}}}}, \
             endpoints: [{{addresses: [127.0.0.1]}}]}}\n"
        )
    };
    let slices: String = ports.iter().map(slice).collect();
    lab.write(&format!("{cluster}/{service}.yaml"), slices)
        .map(drop)
}

/// The Gateway's. Returns when it expires, in seconds since 1970: an hour after so many days.
pub fn set_certificate(lab: &Lab, days: u64) -> Result<u64> {
    let expiry = UNIX_EPOCH.elapsed()?.as_secs() + (days * 24 + 1) * 3600;
    let mut params = rcgen::CertificateParams::new(["shop.test".into(), "cart.test".into()])?;
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(expiry);
    let key = rcgen::KeyPair::generate()?;
    let certificate = Certificate {
        pem: params.self_signed(&key)?.pem(),
        key_pem: key.serialize_pem(),
    };
    lab.write("all/tls.yaml", certificate.secret("default", "shop-tls"))?;
    Ok(expiry)
}
