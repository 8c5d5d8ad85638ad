//! The choice between a rule's backend and its canary, and of an endpoint.

use std::sync::Arc;

use http::HeaderValue;
use http::header::USER_AGENT;
use tombolo_model::balancing::Algorithm;
use tombolo_model::nginx::{self as model, AffinityCookie, Balancing, CanaryValue};

use super::response_headers::date_in;
use super::variables::Scope;
use super::{Location, State};
use crate::message::{Reason, Request, RequestHead, cookies};
use crate::upstream::{Affinity, History, Spread, UpstreamState, Upstreams, hash};

/// A cookie's key that starts so names an endpoint. Any other is hashed.
const NAMES_ENDPOINT: &str = "e-";

pub(super) struct Canary {
    declared: Arc<model::Canary>,
    upstream: Arc<UpstreamState>,
    spread: Spread,
}

/// A client's affinity, until it is known which endpoint has answered.
pub struct Stickiness<'a> {
    cookie: &'a AffinityCookie,
    upstream: &'a UpstreamState,
    /// The key for a client that has brought none that holds.
    new_key: Option<String>,
    session: Option<u64>,
}

impl Canary {
    pub fn new(declared: &Arc<model::Canary>, upstreams: &mut Upstreams) -> Self {
        Self {
            upstream: upstreams.state(&declared.upstream),
            spread: Spread::default(),
            declared: declared.clone(),
        }
    }

    fn takes(&self, head: &RequestHead) -> bool {
        let declared = &self.declared;
        let by_header = || {
            let (name, wanted) = declared.header.as_ref()?;
            let value = head.get(&name.0)?;
            match wanted {
                CanaryValue::AlwaysOrNever => always_or_never(value),
                CanaryValue::Equals(text) => (value == text.as_bytes()).then_some(true),
                CanaryValue::Matches(pattern) => pattern
                    .is_match(&String::from_utf8_lossy(value))
                    .then_some(true),
            }
        };
        let by_cookie = || always_or_never(cookies::get(head, declared.cookie.as_ref()?)?);
        by_header()
            .or_else(by_cookie)
            .unwrap_or_else(|| self.spread.below(declared.total.into()) < declared.weight.into())
    }
}

fn always_or_never(value: &[u8]) -> Option<bool> {
    match value {
        b"always" => Some(true),
        b"never" => Some(false),
        _ => None,
    }
}

impl Location {
    /// The canary, if it takes this request, with its own balancing.
    pub fn canary_for(
        &self,
        head: &RequestHead,
        main: Option<&UpstreamState>,
    ) -> Option<(&UpstreamState, &Balancing)> {
        let canary = self
            .canary
            .as_ref()
            .filter(|it| it.upstream.has_endpoints())?;
        let balancing = &canary.declared.balancing;
        let is_tied = |balancing: &Balancing, upstream: &UpstreamState| {
            let presented = balancing.cookie.as_ref().and_then(|it| presented(it, head));
            presented.is_some_and(|(_, backend)| backend == Some(upstream.seed))
        };
        let takes = is_tied(balancing, &canary.upstream)
            || (!main.is_some_and(|main| is_tied(&self.settings().balancing, main))
                && canary.takes(head));
        takes.then_some((&canary.upstream, balancing))
    }

    /// Lays the annotations over what the Service's own policy has made of the request.
    pub fn steer<'a>(
        &self,
        (upstream, balancing): (&'a UpstreamState, &'a Balancing),
        affinity: &mut Affinity,
        request: &Request,
        state: &State,
    ) -> Result<Option<Stickiness<'a>>, Reason> {
        if let Some(cookie) = &balancing.cookie {
            return Ok(Some(Stickiness::new(
                cookie,
                upstream,
                affinity,
                &request.head,
            )));
        }
        if let Some(template) = &balancing.hash {
            affinity.key = Some(hash(&Scope::new(self, request, state).expand(template)?));
            affinity.steering().algorithm = Some(Algorithm::ConsistentHashing);
            affinity.steering().subset = balancing.subset;
        } else if balancing.by_latency {
            affinity.steering().algorithm = Some(Algorithm::Latency);
        }
        Ok(None)
    }
}

/// The cookie's key, and the backend that set it.
fn presented<'h>(cookie: &AffinityCookie, head: &'h RequestHead) -> Option<(&'h str, Option<u64>)> {
    let value = str::from_utf8(cookies::get(head, &cookie.name)?).ok()?;
    let (key, backend) = value.split_once('|').unwrap_or((value, ""));
    (!key.is_empty()).then(|| (key, u64::from_str_radix(backend, 16).ok()))
}

impl<'a> Stickiness<'a> {
    fn new(
        cookie: &'a AffinityCookie,
        upstream: &'a UpstreamState,
        affinity: &mut Affinity,
        head: &RequestHead,
    ) -> Self {
        let key = presented(cookie, head).map(|(key, _)| key);
        let named =
            key.and_then(|it| u64::from_str_radix(it.strip_prefix(NAMES_ENDPOINT)?, 16).ok());
        let session = named.filter(|token| upstream.has_session(*token));
        let hashed = key.filter(|_| named.is_none() && !cookie.is_persistent);
        let new_key = (session.is_none() && hashed.is_none())
            .then(|| format!("{:032x}", rand::random::<u128>()));
        affinity.session = session;
        if let Some(key) = hashed.or(new_key.as_deref()) {
            affinity.key = Some(hash(key.as_bytes()));
            affinity.steering().algorithm = Some(Algorithm::ConsistentHashing);
        }
        Self {
            cookie,
            upstream,
            new_key,
            session,
        }
    }

    /// The `Set-Cookie` value, if any, after the endpoint with this token has answered.
    pub fn cookie(
        self,
        token: u64,
        history: &History,
        location: &Location,
        request: &Request,
    ) -> Option<HeaderValue> {
        let cookie = self.cookie;
        let has_moved = self
            .session
            .map_or(history.attempts > 1, |session| session != token);
        let key = match self.new_key {
            Some(key) if !cookie.is_persistent && !has_moved => key,
            None if !(has_moved && cookie.changes_on_failure) => return None,
            _ => format!("{NAMES_ENDPOINT}{token:016x}"),
        };
        let path = cookie.path.as_ref().unwrap_or(&location.declared.path);
        // No browser would send back a cookie whose path is a regular expression.
        let literal = path
            .find(['(', '[', '*', '?', '$', '|', '\\', '+', '{', ';'])
            .map_or(path.as_str(), |at| {
                path[..at]
                    .rsplit_once('/')
                    .map(|(start, _)| start)
                    .filter(|it| it.starts_with('/'))
                    .unwrap_or("/")
            });
        let is_old_browser = || {
            request
                .head
                .get(USER_AGENT)
                .is_some_and(rejects_same_site_none)
        };
        let same_site = cookie.same_site.as_ref().filter(|it| {
            !(cookie.spares_old_browsers && it.eq_ignore_ascii_case("none") && is_old_browser())
        });
        let attributes = [
            Some(format!("{}={key}|{:016x}", cookie.name, self.upstream.seed)),
            cookie
                .expires
                .and_then(|it| date_in(it.into()))
                .map(|it| format!("Expires={it}")),
            cookie.max_age.map(|it| format!("Max-Age={it}")),
            cookie.domain.as_ref().map(|it| format!("Domain={it}")),
            Some(format!("Path={literal}")),
            (cookie.is_always_secure || request.facts.is_secure).then(|| "Secure".to_owned()),
            Some("HttpOnly".to_owned()),
            same_site.map(|it| format!("SameSite={it}")),
        ];
        attributes
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; ")
            .try_into()
            .ok()
    }
}

/// Chrome 40 to 69, and Safari on iOS 12 and macOS 10.14.
fn rejects_same_site_none(user_agent: &[u8]) -> bool {
    let agent = String::from_utf8_lossy(user_agent);
    let chrome = agent
        .split_once("Chrome/")
        .and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    match chrome {
        Some(version) => (40..70_u32).contains(&version),
        None => ["iPhone OS 12", "iPad; CPU OS 12", "Mac OS X 10_14"]
            .iter()
            .any(|it| agent.contains(it)),
    }
}
