//! What an Ingress's annotations, its snippets and the controller's ConfigMap do to a request.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use tombolo_model::Policy;
use tombolo_model::nginx::{self as model, Check};

use super::Visit;
use crate::message::{ProxyError, Reason, Reply};
use crate::tls::{Identity, Trust};
use crate::upstream::{BackendOptions, UpstreamState, Upstreams};

mod access;
mod auth_cache;
mod balancing;
mod client;
mod cors;
mod custom_errors;
mod external_auth;
mod forwarding;
mod limits;
mod redirects;
mod remote;
mod response_headers;
mod script;
mod state;
mod substitutions;
mod throttle;
mod variables;

pub(super) use auth_cache::AuthCache;
pub use limits::Place;
pub use state::{Connection, State};

use access::Access;
use balancing::Canary;
use limits::Limits;
use remote::Remote;

/// One path of an Ingress, ready to apply.
pub struct Location {
    pub declared: Arc<model::Location>,
    settings: Arc<Settings>,
    access: Arc<Access>,
    canary: Option<Canary>,
    /// Whether any check follows the script that its answers must wait for.
    is_guarded: bool,
    has_directives: bool,
}

struct Settings {
    /// Its address is the key of this in [`Locations`].
    _declared: Arc<model::Settings>,
    limits: Limits,
    backend_tls: Option<BackendTls>,
    errors: Option<Arc<UpstreamState>>,
    stand_in: Option<Arc<UpstreamState>>,
    mirror: Option<Remote>,
}

struct BackendTls {
    trust: Arc<Trust>,
    identity: Option<Arc<Identity>>,
}

/// What locations share, by the address of what each was compiled from.
#[derive(Default)]
pub(super) struct Locations {
    settings: HashMap<*const model::Settings, Arc<Settings>>,
    access: HashMap<*const model::Access, Arc<Access>>,
}

impl Locations {
    pub fn compile(&mut self, policy: &Policy, upstreams: &mut Upstreams) -> Option<Arc<Location>> {
        let declared = policy.nginx.as_ref()?;
        let settings = self
            .settings
            .entry(Arc::as_ptr(&declared.settings))
            .or_insert_with(|| Arc::new(Settings::new(&declared.settings, upstreams)));
        let access = self
            .access
            .entry(Arc::as_ptr(&declared.access))
            .or_insert_with(|| Arc::new(Access::new(&declared.access, upstreams)));
        Some(Arc::new(Location {
            settings: settings.clone(),
            access: access.clone(),
            canary: declared
                .canary
                .as_ref()
                .map(|it| Canary::new(it, upstreams)),
            is_guarded: declared.access.password.is_some()
                || declared.access.external.is_some()
                || !policy.attached.is_empty()
                || !policy.plugins.is_empty(),
            has_directives: *declared.settings.block != model::Block::default(),
            declared: declared.clone(),
        }))
    }

    pub fn sweep(&mut self) {
        self.settings.retain(|_, it| Arc::strong_count(it) > 1);
        self.access.retain(|_, it| Arc::strong_count(it) > 1);
    }
}

impl Location {
    pub(super) async fn check(
        &self,
        check: Check,
        visit: &mut Visit<'_>,
        state: &mut State,
    ) -> Result<(), Reply> {
        match check {
            Check::Client => client::check(self, visit.request, state),
            Check::Script => script::run(self, visit.request, state),
            Check::Limits => self.settings.limits.check(self, visit, state),
            Check::Access
                if !self.declared.access.restricts() && !self.settings().block.restricts_access =>
            {
                Ok(())
            }
            // Boxed, so that other requests do not carry the state of a call.
            Check::Access => Box::pin(self.access.check(self, visit, state)).await,
        }
    }

    /// Checks a connection that is passed through.
    pub(super) fn admit_stream(&self, client: IpAddr) -> Result<(), ProxyError> {
        if self.declared.closes_streams() {
            return Err(Reason::FailedClosed.with("its guards cannot be applied to a connection"));
        }
        let is_blocked = self.global().is_some_and(|it| {
            it.blocked_ranges
                .iter()
                .any(|range| range.contains(&client))
        });
        if is_blocked
            || self
                .declared
                .access
                .sources
                .as_ref()
                .is_some_and(|it| !it.admit(client))
        {
            return Err(Reason::SourceDenied.into());
        }
        Ok(())
    }

    pub fn settings(&self) -> &model::Settings {
        &self.declared.settings
    }

    pub fn global(&self) -> Option<&model::Global> {
        self.declared.settings.global.as_deref()
    }

    /// Lays the annotations over how the rule's backend would be called.
    pub fn settle_options(&self, options: &mut BackendOptions, state: &State) {
        if self.settings().proxying.follows_scheme && state.connection.tls.is_some() {
            options.protocol = Some(tombolo_model::BackendProtocol::Http1Tls);
        }
        if let Some(tls) = &self.settings.backend_tls {
            tls.apply(options);
        }
    }
}

impl Settings {
    fn new(declared: &Arc<model::Settings>, upstreams: &mut Upstreams) -> Self {
        Self {
            limits: Limits::new(declared),
            backend_tls: declared.proxying.tls.as_deref().map(BackendTls::new),
            errors: declared
                .errors
                .upstream
                .as_ref()
                .map(|id| upstreams.state(id)),
            stand_in: declared
                .errors
                .stand_in
                .as_ref()
                .map(|id| upstreams.state(id)),
            mirror: declared
                .mirror
                .as_ref()
                .map(|it| Remote::new(&it.remote, upstreams)),
            _declared: declared.clone(),
        }
    }
}

impl BackendTls {
    fn new(declared: &model::BackendTls) -> Self {
        Self {
            trust: Trust::of_annotations(declared),
            identity: declared.certificate.as_deref().and_then(Identity::load),
        }
    }

    fn apply(&self, options: &mut BackendOptions) {
        options.trust = Some(self.trust.clone());
        options.identity = self.identity.clone().or(options.identity.take());
    }
}
