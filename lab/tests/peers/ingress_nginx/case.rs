//! The files of `cases/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use tombolo_lab::tools;

pub type Entries = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    /// The controller's. Without it, tombolo runs without `--nginx-configmap`.
    pub config_map: Option<Entries>,
    /// The class of every Ingress, if it is not `nginx`.
    pub class: Option<String>,
    pub flags: String,
    /// By `NAME` or `NAMESPACE/NAME`.
    pub config_maps: BTreeMap<String, Entries>,
    /// Likewise. A value `@FILE` stands for a file of [`super::pki`]. nginx finds each entry in the
    /// file `NAME/KEY`.
    pub secrets: BTreeMap<String, Entries>,
    /// Directives for nginx's `http` block.
    pub http: String,
    /// Directives for each of its servers.
    pub servers: String,
    /// Parameters for each `listen`.
    pub listen: String,
    pub hosts: Vec<Host>,
    /// A part of each finding that tombolo must report. It may report no other.
    pub findings: Vec<String>,
    /// The paths that both access logs must have in the end, and no others. The last request must be
    /// one that is logged.
    pub logged: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    pub host: String,
    /// Whether the first Ingress lists the host under `spec.tls`.
    pub tls: bool,
    /// These three are those of the first [`Ingress`].
    pub annotations: Entries,
    pub paths: Vec<String>,
    pub service: Option<String>,
    /// Younger Ingresses of the host.
    pub more: Vec<Ingress>,
    /// Directives for the host's `server` block.
    pub server: String,
    /// With this, the server has a `location /` with these directives, `proxy.conf`, and a
    /// `proxy_pass` to the Service unless they have their own.
    pub location: Option<String>,
    pub requests: Vec<Request>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ingress {
    pub namespace: Option<String>,
    /// Without their prefix.
    pub annotations: Entries,
    /// Each is `PATH`, of the type `Prefix`, or `TYPE PATH`. By default there is `/`.
    pub paths: Vec<String>,
    /// One of [`super::backends::SERVICES`], by default `web`.
    pub service: Option<String>,
}

/// Facts are written as [`super::facts`] describes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// A URL and curl's arguments. `/a` and `https:///a` are on this host.
    pub send: String,
    /// What must be true of both, so that they cannot agree on a mistake in the case.
    pub see: Option<String>,
    /// A deliberate difference: the facts of nginx alone, those of tombolo alone, and the reason.
    pub nginx: Option<String>,
    pub tombolo: Option<String>,
    pub why: Option<String>,
    /// Why nginx is not asked.
    pub alone: Option<String>,
    /// Counts depend on chance or on time, and are not compared.
    #[serde(default)]
    pub roughly: bool,
}

pub fn folder() -> PathBuf {
    tools::repository().join("lab/tests/peers/ingress_nginx")
}

impl Case {
    pub fn read(name: &str) -> Result<Self> {
        let text = fs::read_to_string(folder().join(format!("cases/{name}.yaml")))?;
        Self::parse(&text).with_context(|| format!("in the case {name}"))
    }

    pub fn parse(text: &str) -> Result<Self> {
        Ok(serde_saphyr::from_str(text)?)
    }
}

impl Host {
    /// From the oldest on.
    pub fn ingresses(&self) -> Vec<Ingress> {
        let first = Ingress {
            namespace: None,
            annotations: self.annotations.clone(),
            paths: self.paths.clone(),
            service: self.service.clone(),
        };
        [first].into_iter().chain(self.more.clone()).collect()
    }
}
