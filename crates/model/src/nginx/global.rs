//! What the controller's ConfigMap asks of every request.

use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Block, Pattern};
use crate::log_format::LogFormat;
use crate::{Compression, Str};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Global {
    /// Its headers, in both directions.
    pub block: Arc<Block>,
    pub blocked_ranges: Vec<IpNet>,
    pub blocked_user_agents: Vec<Blocked>,
    pub blocked_referers: Vec<Blocked>,
    /// The value of `Strict-Transport-Security`.
    pub hsts: Option<Str>,
    pub https_redirect_status: u16,
    pub rate_limit_status: u16,
    pub connection_limit_status: u16,
    pub names_itself: bool,
    pub keeps_server_header: bool,
    pub makes_request_ids: bool,
    /// `X-Forwarded-For` lists every hop, and not only the client.
    pub forwards_all_hops: bool,
    /// A believed `X-Forwarded-Host` becomes the backend's `Host`, and the host of redirects.
    pub follows_forwarded_host: bool,
    /// In lower case, where proxies name the client in another header than `X-Forwarded-For`.
    pub address_header: Option<Str>,
    pub compression: Option<Compression>,
    /// Requests for these, with their queries, leave no line in the access log.
    pub unlogged_targets: Vec<Str>,
    /// Unset leaves the choice to the proxy.
    #[serde(default)]
    pub log_format: Option<Arc<LogFormat>>,
}

impl Global {
    /// Whether it keeps any client out.
    pub fn blocks(&self) -> bool {
        !(self.blocked_ranges.is_empty()
            && self.blocked_user_agents.is_empty()
            && self.blocked_referers.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blocked {
    /// The whole value, in any case.
    Text(Str),
    Pattern(Pattern),
}

impl Blocked {
    pub fn covers(&self, value: &str) -> bool {
        match self {
            Self::Text(text) => text.eq_ignore_ascii_case(value),
            Self::Pattern(pattern) => pattern.is_match(value),
        }
    }
}
