//! Asks a cluster how it serves a kind.

use std::time::Duration;

use kube::Client;
use kube::api::ApiResource;
use kube::discovery::Scope;
use tombolo_cluster::watch::ReadError;
use tombolo_cluster::{describe, status_code};

use crate::template::Kind;

const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Served {
    /// In the most stable of its versions.
    pub resource: ApiResource,
    pub is_namespaced: bool,
}

pub(crate) async fn find(client: &Client, kind: &Kind) -> Result<Served, ReadError> {
    let asked = tokio::time::timeout(TIMEOUT, kube::discovery::group(client, &kind.group));
    let group = match asked.await {
        Ok(Ok(group)) => group,
        Ok(Err(kube::Error::Discovery(_))) => return Err(ReadError::Missing),
        Ok(Err(error)) if status_code(&error) == Some(404) => return Err(ReadError::Missing),
        Ok(Err(error)) => return Err(ReadError::Other(describe(&error))),
        Err(_) => return Err(ReadError::Other("discovery took too long".to_owned())),
    };
    let (resource, capabilities) = group
        .resources_by_stability()
        .into_iter()
        .find(|(resource, _)| resource.kind == *kind.name)
        .ok_or(ReadError::Missing)?;
    Ok(Served {
        resource,
        is_namespaced: capabilities.scope == Scope::Namespaced,
    })
}
