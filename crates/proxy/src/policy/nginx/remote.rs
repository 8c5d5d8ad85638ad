//! Copies of a request for another server: an auth server, or a mirror.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, UPGRADE};
use tombolo_model::BackendProtocol;
use tombolo_model::nginx as model;

use super::variables::{Scope, escape_query};
use super::{BackendTls, Location, State, forwarding};
use crate::message::{Reason, Request, RequestHead};
use crate::policy::MirrorBudget;
use crate::upstream::{Caller, Subrequest, UpstreamState, Upstreams};

pub(super) struct Remote {
    upstream: Arc<UpstreamState>,
    tls: Option<BackendTls>,
}

impl Remote {
    pub fn new(declared: &model::Remote, upstreams: &mut Upstreams) -> Self {
        Self {
            upstream: upstreams.state(&declared.upstream),
            tls: declared.tls.as_deref().map(BackendTls::new),
        }
    }

    /// It has the client's method and headers, and no body.
    pub fn request(
        &self,
        scope: Scope<'_>,
        declared: &model::Remote,
    ) -> Result<Subrequest, Reason> {
        let mut head = copy_of_head(scope);
        head.line.target = escape_query(&scope.text(&declared.target)?)
            .try_into()
            .map_err(|_| Reason::BadPath)?;
        forwarding::apply(&mut head, vec![(HOST, scope.header(&declared.host)?)]);
        let mut request = Subrequest::new(&self.upstream, head, Bytes::new());
        if let Some(tls) = &self.tls {
            request.options.protocol = Some(BackendProtocol::Http1Tls);
            tls.apply(&mut request.options);
        }
        Ok(request)
    }
}

/// What snippets and the auth server have set may be credentials, and is for the backend alone.
pub(super) fn copy_of_head(scope: Scope<'_>) -> RequestHead {
    let mut copy = match &scope.state.unedited {
        Some(unedited) => {
            let mut copy = unedited.clone();
            scope.location.access.remove_claims(&mut copy);
            copy
        }
        None => scope.request.head.clone(),
    };
    for name in [CONTENT_LENGTH, CONNECTION, UPGRADE] {
        copy.remove(name);
    }
    copy
}

impl Location {
    pub fn start_mirror(
        &self,
        request: &mut Request,
        state: &State,
        caller: &Rc<Caller>,
        budget: &Rc<MirrorBudget>,
    ) {
        let (Some(remote), Some(declared)) = (&self.settings.mirror, &self.settings().mirror)
        else {
            return;
        };
        let Ok(mut copy) = remote.request(Scope::new(self, request, state), &declared.remote)
        else {
            return caller.totals.mirrors_dropped.add(1);
        };
        let body = request.body.as_deref_mut().filter(|_| declared.has_body);
        if let Some(length) = request
            .head
            .get_owned(CONTENT_LENGTH)
            .filter(|_| body.is_some())
        {
            copy.head.set(CONTENT_LENGTH, length);
        }
        budget.send(copy, body, caller);
    }
}
