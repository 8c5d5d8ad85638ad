//! A rule's policy, ready to apply. Each file holds one policy: the form that it is compiled to,
//! and what it does to a request.

use std::sync::Arc;
use std::time::Duration;

use tombolo_model::{BackendProtocol, Guard, Guards, IoTimeouts, Policy, Timeouts};

use crate::message::{Reply, Request};
use crate::upstream::Upstreams;

mod body_size;
mod cors;
mod filters;
mod headers;
mod mirror;
mod plain_http;
mod redirect;
mod rewrite;
mod sources;

pub use filters::{Filters, ResponseFilters};
pub use mirror::MirrorBudget;
pub use rewrite::forwarded_target;

pub struct RulePolicy {
    pub guards: Guards,
    pub filters: Option<Arc<Filters>>,
    pub strip_path: bool,
    pub replace_host: bool,
    pub protocol: Option<BackendProtocol>,
    pub request_timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub io_timeouts: IoTimeouts,
}

impl RulePolicy {
    /// That of a rule that has none.
    pub const NONE: Self = Self {
        guards: Guards {
            sources: None,
            max_body_bytes: None,
            plain_http: None,
        },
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
    };

    pub fn new(policy: &Policy, upstreams: &mut Upstreams) -> Self {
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
            // The router looks at these.
            plain_http_only: _,
            server_names: _,
            // Translation closes a rule that names any.
            plugins: _,
        } = policy;
        let limit = |time: &Option<Duration>| time.filter(|time| !time.is_zero());
        Self {
            guards: guards.clone(),
            filters: Filters::new(filters, upstreams),
            strip_path: *strip_path,
            replace_host: *replace_host,
            protocol: *protocol,
            request_timeout: limit(request),
            attempt_timeout: limit(attempt),
            io_timeouts: *io,
        }
    }

    /// Ends the request at the first guard that it fails. A guard may wait, and may edit the request.
    pub async fn check_guards(&self, request: &mut Request) -> Result<(), Reply> {
        for guard in self.guards.in_order() {
            match guard {
                Guard::Sources(lists) => sources::check(lists, request)?,
                Guard::MaxBodyBytes(limit) => body_size::check(limit, request)?,
                Guard::PlainHttp(answer) => plain_http::check(answer, request)?,
            }
        }
        Ok(())
    }
}
