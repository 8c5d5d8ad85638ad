//! A TrafficPolicy, compiled once for all the rules that it covers.

use std::sync::Arc;

use http::HeaderName;
use tombolo_model::TrafficPolicy;

use super::Policies;
use super::authentication::Method;
use super::error_pages::ErrorPages;
use crate::upstream::Upstreams;

pub struct CompiledPolicy {
    pub declared: Arc<TrafficPolicy>,
    pub(super) methods: Vec<Method>,
    pub(super) identity_header: Option<HeaderName>,
    /// All that it may set, and so no client may.
    pub(super) identity_headers: Vec<HeaderName>,
    pub error_pages: Option<ErrorPages>,
}

impl CompiledPolicy {
    pub(super) fn new(
        declared: &Arc<TrafficPolicy>,
        upstreams: &mut Upstreams,
        policies: &mut Policies,
    ) -> Self {
        let methods = declared.authentication.iter();
        Self {
            methods: methods
                .map(|it| Method::new(&declared.id, it, upstreams, policies))
                .collect(),
            identity_header: declared
                .identity_header
                .as_ref()
                .and_then(|name| name.parse().ok()),
            identity_headers: declared
                .identity_headers()
                .filter_map(|name| name.parse().ok())
                .collect(),
            error_pages: declared
                .error_pages
                .as_ref()
                .map(|it| ErrorPages::new(it, upstreams)),
            declared: declared.clone(),
        }
    }
}
