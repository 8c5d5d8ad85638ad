//! How an Ingress's requests are traced.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Str;
use crate::log_format::LogFormat;

/// What is unset follows the proxy's flags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracing {
    /// Under a ConfigMap, unset means off.
    pub is_enabled: Option<bool>,
    pub operation_name: Option<Arc<LogFormat>>,
    /// Whether a client's trace is continued.
    pub trusts_incoming: Option<bool>,
    /// The share of traces that are recorded, from 0 to 1.
    pub ratio: Option<f64>,
    /// The ratio holds even for a trace whose client has decided.
    pub overrules_parent: bool,
    pub service_name: Option<Str>,
}
