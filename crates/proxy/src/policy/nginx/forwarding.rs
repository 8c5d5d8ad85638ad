//! What the backend gets: its path, its headers and the length of its body.

use http::header::{CONNECTION, CONTENT_LENGTH, HOST};
use http::{HeaderName, HeaderValue};
use tombolo_model::nginx::{FieldName, Template};

use super::variables::Scope;
use super::{Location, State};
use crate::message::headers::{self, X_REQUEST_ID};
use crate::message::{Facts, ProxyError, Reason, Request, RequestHead};
use crate::policy::headers::remove_spellings;

/// A longer body of unknown length goes on in chunks, as it arrives.
const MAX_GATHERED_BYTES: usize = 1024 * 1024;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const X_ORIGINAL_FOR: HeaderName = HeaderName::from_static("x-original-forwarded-for");
const X_ORIGINAL_HOST: HeaderName = HeaderName::from_static("x-original-forwarded-host");

/// With no value, the header is removed.
type Edit = (HeaderName, Option<HeaderValue>);

/// Any other could make a peer misread where a message ends.
pub(super) fn is_editable(name: &(impl AsRef<[u8]> + ?Sized)) -> bool {
    !headers::is_hop_by_hop(name) && name.as_ref() != b"content-length"
}

pub(super) fn expand<'t>(
    scope: Scope<'_>,
    headers: impl IntoIterator<Item = &'t (FieldName, Template)>,
) -> Result<Vec<Edit>, Reason> {
    let editable = headers.into_iter().filter(|(name, _)| is_editable(&name.0));
    editable
        .map(|(name, value)| Ok((name.0.clone(), scope.header(value)?)))
        .collect()
}

pub(super) fn apply(head: &mut RequestHead, edits: Vec<Edit>) {
    let names: Vec<_> = edits.iter().map(|(name, _)| name.clone()).collect();
    remove_spellings(head, &names);
    for (name, value) in edits {
        match value {
            Some(value) => head.set(name, value),
            None => _ = head.remove(name),
        }
    }
}

/// The edits that an auth server sees too.
pub(super) fn edit_input(
    location: &Location,
    request: &mut Request,
    state: &State,
) -> Result<(), Reason> {
    let declared = state.blocks(location).flat_map(|it| &it.input_headers);
    let edits = expand(Scope::new(location, request, state), declared)?;
    apply(&mut request.head, edits);
    Ok(())
}

/// ingress-nginx names only the client, unless its ConfigMap asks for every hop.
pub(super) fn name_client(location: &Location, facts: &Facts, head: &mut RequestHead) {
    if location.global().is_some_and(|it| !it.forwards_all_hops) {
        head.set(X_FORWARDED_FOR, headers::address(facts.sender));
    }
}

impl Location {
    /// Reads a short body of unknown length, so that a backend that cannot read chunks is told its length.
    pub async fn gather_body(&self, request: &mut Request) -> Result<(), ProxyError> {
        if self.settings().proxying.buffers_requests
            && !request.facts.is_grpc
            && !request.head.contains(CONTENT_LENGTH)
            && let Some(body) = &mut request.body
            && let Some(whole) = body.gather(MAX_GATHERED_BYTES).await?
        {
            request
                .head
                .set(CONTENT_LENGTH, HeaderValue::from(whole.len()));
        }
        Ok(())
    }

    /// Keeps the head for variables and for other servers, before anything edits it for the backend.
    pub fn keep_head(&self, request: &Request, state: &mut State) {
        let is_copied = self.settings.mirror.is_some() || self.settings.errors.is_some();
        if is_copied || state.blocks(self).any(|it| !it.backend_headers.is_empty()) {
            state.unedited = Some(request.head.clone());
        }
    }

    pub fn edit_request(&self, request: &mut Request, state: &State) -> Result<(), Reason> {
        let declared = state.blocks(self).flat_map(|it| &it.backend_headers);
        let edits = expand(Scope::new(self, request, state), declared)?;
        if state.is_rewritten {
            request.head.line.target = state.target()?;
        }
        if self.settings().is_nginx_like {
            self.add_usual_headers(request, state);
        }
        let head = &mut request.head;
        if let Some(Ok(prefix)) = state
            .forwarded_prefix
            .as_deref()
            .map(HeaderValue::from_bytes)
        {
            head.set(HeaderName::from_static("x-forwarded-prefix"), prefix);
        }
        apply(head, edits);
        if self.settings().proxying.closes_connections
            && !request.facts.is_upgrade
            && !request.facts.is_grpc
        {
            head.set(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(())
    }

    fn add_usual_headers(&self, request: &mut Request, state: &State) {
        let scheme = HeaderValue::from_static(request.scheme());
        let forwarded_host = self.forwarded_host(&request.head);
        let scope = Scope::new(self, request, state);
        let originals = self.global().map(|global| {
            let of_address = global.address_header.as_deref();
            [
                (X_ORIGINAL_FOR, of_address.unwrap_or("x-forwarded-for")),
                (X_ORIGINAL_HOST, "x-forwarded-host"),
            ]
            .map(|(kept_as, sent)| {
                let value = scope.client_header(sent);
                (
                    kept_as,
                    value.and_then(|it| HeaderValue::from_bytes(&it).ok()),
                )
            })
        });

        let Request { head, facts, .. } = request;
        if let Some(host) = forwarded_host {
            // A policy that has chosen the backend's `Host` keeps its word.
            if head.get(HOST) == facts.authority.as_ref().map(HeaderValue::as_bytes) {
                head.set(HOST, host.clone());
            }
            head.set(X_FORWARDED_HOST, host);
        }
        head.set(HeaderName::from_static("x-scheme"), scheme.clone());
        head.set(HeaderName::from_static("x-forwarded-scheme"), scheme);
        if self.global().is_none_or(|it| it.makes_request_ids) {
            head.set_if_absent(X_REQUEST_ID, &state.request_id);
        }
        name_client(self, facts, head);
        for (name, value) in originals.into_iter().flatten() {
            match value {
                Some(value) => head.set(name, value),
                None => _ = head.remove(name),
            }
        }
    }

    /// The host that the client has asked a trusted proxy for, where the ConfigMap follows that. Routing
    /// has put the request's own in the place of any other peer's word.
    pub(super) fn forwarded_host(&self, head: &RequestHead) -> Option<HeaderValue> {
        if !self.global()?.follows_forwarded_host {
            return None;
        }
        let first = HeaderValue::from_bytes(head.tokens(X_FORWARDED_HOST).next()?).ok()?;
        headers::host(&first).is_some().then_some(first)
    }
}
