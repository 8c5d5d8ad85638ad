//! Calls to a URL that a policy names, or that its issuer names in turn. No redirect is followed.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{HOST, USER_AGENT};
use http::{HeaderValue, Request, Response, Uri};
use tombolo_http_client::{Client, Limits};
use tombolo_model::{AllowedCallouts, Callout};

use crate::message::ProxyError;
use crate::upstream::{Caller, Subrequest, UpstreamState, Upstreams};

const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(10),
    max_body_bytes: 1024 * 1024,
    skip_body_of: None,
};

/// The calls that follow from one URL of a policy.
pub(super) struct Callouts {
    url: Uri,
    /// Set where that URL names a Service.
    service: Option<Arc<UpstreamState>>,
    allowed: Arc<ArcSwap<AllowedCallouts>>,
}

/// It holds nothing of a request or of a response's body.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct CalloutError(pub String);

impl Callouts {
    pub fn new(
        callout: &Callout,
        upstreams: &mut Upstreams,
        allowed: &Arc<ArcSwap<AllowedCallouts>>,
    ) -> Self {
        Self {
            url: callout.url.parse().unwrap_or_default(),
            service: callout.service.as_ref().map(|id| upstreams.state(id)),
            allowed: allowed.clone(),
        }
    }

    pub async fn send(
        &self,
        caller: &Caller,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, CalloutError> {
        let url = request.uri().clone();
        request
            .headers_mut()
            .insert(USER_AGENT, HeaderValue::from_static("tombolo"));
        let call = async {
            if is_secure(&self.url) && !is_secure(&url) {
                return Err(format!("it is not HTTPS, as {} is", self.url));
            }
            match &self.service {
                Some(service) if place(&url) == place(&self.url) => {
                    to_service(caller, service, request).await
                }
                _ => self.to_outside(request).await,
            }
        };
        let outcome = tokio::time::timeout(LIMITS.timeout, call).await;
        outcome
            .unwrap_or_else(|_| Err("the call timed out".to_owned()))
            .map_err(|why| CalloutError(format!("{url}: {why}")))
    }

    async fn to_outside(&self, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        static CLIENT: LazyLock<Client> =
            LazyLock::new(|| match tombolo_http_client::tls_trusting(None) {
                Ok(config) => Client::with_tls(config.with_no_client_auth(), None),
                Err(_) => Client::plain(),
            });
        let (_, host, port) = place(request.uri());
        if !self.allowed.load().has_host(&host) {
            return Err(format!("to call it, run with --allow-callout={host}"));
        }
        // The addresses that are checked are those that are dialled, whatever the name says later.
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        let addresses: Vec<SocketAddr> = found.map_err(|error| error.to_string())?.collect();
        let check = |address: &SocketAddr| self.allowed.load().check_address(address.ip());
        let permitted: Vec<SocketAddr> = addresses
            .iter()
            .filter(|it| check(it).is_ok())
            .copied()
            .collect();
        if permitted.is_empty() {
            let why = addresses
                .iter()
                .find_map(|it| Some(format!("{} {}", it.ip(), check(it).err()?)));
            return Err(why.unwrap_or_else(|| "the name has no address".to_owned()));
        }
        CLIENT
            .send_to(&permitted, request, LIMITS)
            .await
            .map_err(|error| error.to_string())
    }
}

async fn to_service(
    caller: &Caller,
    service: &Arc<UpstreamState>,
    mut request: Request<Bytes>,
) -> Result<Response<Bytes>, String> {
    if is_secure(request.uri()) && service.balancer().upstream.tls.is_none() {
        return Err("that port of the Service has no BackendTLSPolicy".to_owned());
    }
    if let Some(host) = request
        .uri()
        .authority()
        .and_then(|it| it.as_str().parse().ok())
    {
        request.headers_mut().insert(HOST, host);
    }
    let (head, body) = request.into_parts();
    let answer = Subrequest::new(service, head.into(), body)
        .fetch(caller, LIMITS.max_body_bytes)
        .await;
    let (head, body) = answer.map_err(|error: ProxyError| error.to_string())?;
    Ok(head.into_response(body.to_bytes()))
}

fn is_secure(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

fn place(url: &Uri) -> (bool, String, u16) {
    let port = url
        .port_u16()
        .unwrap_or(if is_secure(url) { 443 } else { 80 });
    (
        is_secure(url),
        url.host().unwrap_or_default().to_ascii_lowercase(),
        port,
    )
}
