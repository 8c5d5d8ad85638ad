//! A request that the proxy sends on its own behalf, and not in answer to a client's.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use http::header::CONTENT_LENGTH;
use http_body_util::{BodyExt, Collected, Full, Limited};
use tombolo_model::BackendProtocol;

use super::affinity::Affinity;
use super::attempts::History;
use super::call::{BackendOptions, Call, CallTimeouts};
use super::caller::Caller;
use super::download::Download;
use super::state::UpstreamState;
use crate::message::{ProxyError, Reason, RequestHead, ResponseHead, Upload};

/// It owns all that it needs, so it may outlive the request that caused it. It is balanced and
/// retried as a client's request is.
pub struct Subrequest {
    pub head: RequestHead,
    pub upload: Option<Upload>,
    pub upstream: Arc<UpstreamState>,
    pub options: BackendOptions,
}

impl Subrequest {
    /// One with all of its body at hand.
    pub fn new(upstream: &Arc<UpstreamState>, mut head: RequestHead, body: Bytes) -> Self {
        let upload = (!body.is_empty()).then(|| {
            head.set(CONTENT_LENGTH, HeaderValue::from(body.len()));
            Upload::new(Full::new(body).map_err(|never| match never {}))
        });
        let options = BackendOptions {
            protocol: None,
            default_protocol: BackendProtocol::Http1,
            is_upgrade: false,
            identity: None,
            trust: None,
        };
        Self {
            head,
            upload,
            upstream: upstream.clone(),
            options,
        }
    }

    /// Only the upstream's own timeouts apply, so the caller bounds the whole.
    pub async fn send(&self, caller: &Caller) -> Result<(ResponseHead, Download), ProxyError> {
        let is_guarded = |options: &tombolo_model::UpstreamOptions| {
            options.plugins.iter().any(|it| it.restricts_access())
        };
        if self
            .upstream
            .balancer()
            .upstream
            .options
            .as_deref()
            .is_some_and(is_guarded)
        {
            return Err(Reason::FailedClosed
                .with("the Service's plugins guard it, and run only for a route's backend"));
        }
        let call = Call {
            head: &self.head,
            upload: self.upload.as_ref(),
            upstream: &self.upstream,
            affinity: &Affinity::default(),
            options: &self.options,
            timeouts: CallTimeouts::default(),
            retry: None,
            source: None,
        };
        call.send(caller, &mut History::default()).await
    }

    /// As [`Self::send`], and reads the response to its end.
    pub async fn fetch(
        &self,
        caller: &Caller,
        max_bytes: usize,
    ) -> Result<(ResponseHead, Collected<Bytes>), ProxyError> {
        let (head, body) = self.send(caller).await?;
        let body = Limited::new(body, max_bytes).collect().await;
        Ok((
            head,
            body.map_err(|error| Reason::BadResponse.because(&*error))?,
        ))
    }
}
