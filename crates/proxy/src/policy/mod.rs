//! A rule's policy, ready to apply. Each file holds one policy: the form that it is compiled to,
//! and what it does to a request.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tombolo_model::{
    BackendProtocol, Guards, IoTimeouts, ListenerId, Policy, Retry, Session, Timeouts,
};

use crate::message::{ProxyError, Reason};
use crate::upstream::Upstreams;

mod authentication;
mod body_size;
mod callout;
mod checks;
mod compression;
mod cors;
mod error_pages;
mod filters;
mod headers;
mod kong;
mod limits;
mod mirror;
pub mod nginx;
mod plain_http;
mod redirect;
mod registry;
mod resources;
mod rewrite;
pub mod session;
mod traffic_policy;

pub use authentication::basic_credentials;
pub use checks::Visit;
pub use compression::{Compressed, negotiate};
pub use filters::{Filters, ResponseFilters};
pub use mirror::MirrorBudget;
pub use registry::Policies;
pub use resources::{Resources, SharedResources};
pub use rewrite::forwarded_target;
pub use traffic_policy::CompiledPolicy;

use checks::Checks;

pub struct RulePolicy {
    pub guards: Guards,
    pub checks: Checks,
    pub nginx: Option<Arc<nginx::Location>>,
    pub filters: Option<Arc<Filters>>,
    pub strip_path: bool,
    pub replace_host: bool,
    pub protocol: Option<BackendProtocol>,
    pub request_timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub io_timeouts: IoTimeouts,
    pub retry: Option<Arc<Retry>>,
    session: Option<Arc<Session>>,
    /// Whether a response may get another body, or be compressed.
    pub reshapes_responses: bool,
}

impl RulePolicy {
    /// That of a rule that has none.
    pub const NONE: Self = Self {
        guards: Guards {
            sources: None,
            max_body_bytes: None,
            plain_http: None,
        },
        checks: Checks::NONE,
        nginx: None,
        filters: None,
        strip_path: false,
        replace_host: false,
        protocol: None,
        request_timeout: None,
        attempt_timeout: None,
        io_timeouts: IoTimeouts {
            connect: None,
            read: None,
            write: None,
        },
        retry: None,
        session: None,
        reshapes_responses: false,
    };

    pub fn new(policy: &Policy, upstreams: &mut Upstreams, policies: &mut Policies) -> Self {
        let Policy {
            guards,
            filters,
            strip_path,
            replace_host,
            protocol,
            timeouts:
                Timeouts {
                    request,
                    attempt,
                    io,
                },
            retry,
            session,
            attached,
            nginx,
            // They are among the checks.
            plugins: _,
            // The router looks at these.
            plain_http_only: _,
            server_names: _,
        } = policy;
        let limit = |time: &Option<Duration>| time.filter(|time| !time.is_zero());
        Self {
            guards: guards.clone(),
            checks: Checks::new(policy, upstreams, policies),
            nginx: policies.locations.compile(policy, upstreams),
            filters: Filters::new(filters, upstreams),
            strip_path: *strip_path,
            replace_host: *replace_host,
            protocol: *protocol,
            request_timeout: limit(request),
            attempt_timeout: limit(attempt),
            io_timeouts: *io,
            retry: retry.clone(),
            session: session.clone(),
            reshapes_responses: nginx.is_some()
                || attached
                    .iter()
                    .any(|it| it.policy.error_pages.is_some() || it.policy.compression.is_some()),
        }
    }

    /// That of the most specific TrafficPolicy on this listener that has the setting.
    pub fn setting<'a, T>(
        &'a self,
        listener: Option<&ListenerId>,
        pick: impl Fn(&'a CompiledPolicy) -> Option<T>,
    ) -> Option<T> {
        self.checks.policies_on(listener).rev().find_map(pick)
    }

    pub fn session(&self, listener: Option<&ListenerId>) -> Option<&Session> {
        let of_policies = || self.setting(listener, |it| it.declared.session.as_deref());
        self.session.as_deref().or_else(of_policies)
    }

    /// Checks a TLS, TCP or UDP connection, of which only the address is known.
    pub fn admit_stream(&self, listener: &ListenerId, client: IpAddr) -> Result<(), ProxyError> {
        if self
            .guards
            .sources
            .as_ref()
            .is_some_and(|it| !it.admit(client))
        {
            return Err(Reason::SourceDenied.into());
        }
        if let Some(location) = &self.nginx {
            location.admit_stream(client)?;
        }
        self.checks.admit_stream(listener, client)
    }
}
