//! A request that the proxy sends on its own behalf, and not in answer to a client's.

use std::sync::Arc;

use super::affinity::Affinity;
use super::attempts::History;
use super::call::{BackendOptions, Call, CallTimeouts};
use super::caller::Caller;
use super::download::Download;
use super::state::UpstreamState;
use crate::message::{ProxyError, RequestHead, ResponseHead, Upload};

/// It owns all that it needs, so it may outlive the request that caused it. It is balanced and
/// retried as a client's request is.
pub struct Subrequest {
    pub head: RequestHead,
    pub upload: Option<Upload>,
    pub upstream: Arc<UpstreamState>,
    pub options: BackendOptions,
}

impl Subrequest {
    /// Only the upstream's own timeouts apply, so the caller bounds the whole.
    pub async fn send(&self, caller: &Caller) -> Result<(ResponseHead, Download), ProxyError> {
        let call = Call {
            head: &self.head,
            upload: self.upload.as_ref(),
            upstream: &self.upstream,
            affinity: &Affinity::default(),
            options: &self.options,
            timeouts: CallTimeouts::default(),
        };
        call.send(caller, &mut History::default()).await
    }
}
