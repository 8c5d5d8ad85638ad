//! Subscribers of a feed that run outside pods.

use anyhow::Result;
use tombolo_feed::client::Credentials;

use crate::{Cluster, Lab, eventually};

/// The files that the chart would mount, for a controller in the same namespace.
pub fn credentials(
    lab: &Lab,
    cluster: &Cluster,
    namespace: &str,
    account: &str,
    audience: &str,
) -> Result<Credentials> {
    let token = cluster.kubectl(&format!(
        "create token {account} -n {namespace} --audience {audience} --duration 24h"
    ))?;
    let authority = eventually("the feed's ConfigMap", || {
        cluster.kubectl(&format!(
            r"get configmap tombolo-feed -n {namespace} -o 'jsonpath={{.data.ca\.crt}}'"
        ))
    })?;
    let folder = format!("{}/feed/{account}", cluster.name());
    Ok(Credentials {
        token_file: lab.write(&format!("{folder}/token"), token)?,
        ca_file: lab.write(&format!("{folder}/ca.crt"), authority)?,
    })
}

pub fn flags(credentials: &Credentials) -> String {
    format!(
        "--feed-token-file {} --feed-ca-file {}",
        credentials.token_file.display(),
        credentials.ca_file.display()
    )
}
