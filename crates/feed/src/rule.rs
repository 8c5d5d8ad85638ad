//! A route on the wire. Each of its rules stands alone, so that a reader can close one and serve the rest.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tombolo_model::{HostCertificate, ListenerId, Match, Origin, Route, Rule, Str};

use crate::needs;

#[derive(Serialize, Deserialize)]
pub struct WireRoute<'a, R> {
    created: Option<i64>,
    listeners: Cow<'a, [ListenerId]>,
    hostnames: Cow<'a, [Str]>,
    certificates: Cow<'a, [HostCertificate]>,
    rules: Vec<WireRule<R>>,
}

#[derive(Serialize, Deserialize)]
struct WireRule<R> {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    needs: Vec<Cow<'static, str>>,
    rule: R,
}

/// What tells a rule's requests from the others.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline<'a> {
    index: u32,
    name: Option<Str>,
    host: Option<Str>,
    is_default: bool,
    is_implied: bool,
    #[serde(borrow)]
    matches: Vec<&'a RawValue>,
}

impl<'a> WireRoute<'a, &'a Rule> {
    pub fn new(route: &'a Route) -> Self {
        let Route {
            origin: _,
            created,
            listeners,
            hostnames,
            rules,
            certificates,
        } = route;
        let rule = |rule: &'a Rule| WireRule {
            needs: needs::of_policy(rule.policy())
                .into_iter()
                .map(Cow::from)
                .collect(),
            rule,
        };
        Self {
            created: *created,
            listeners: listeners.into(),
            hostnames: hostnames.into(),
            certificates: certificates.into(),
            rules: rules.iter().map(rule).collect(),
        }
    }
}

impl WireRoute<'_, &RawValue> {
    /// `lacking` is a need of the whole route that this build does not know.
    pub fn into_route(self, origin: Origin, lacking: Option<&str>) -> Route {
        let rule = |WireRule { needs, rule }: &WireRule<&RawValue>| {
            let read = match lacking.or(needs::lacking(needs)) {
                Some(guard) => Err(format!("this proxy is too old to know the guard {guard:?}")),
                // The parser's own message could quote a credential.
                None => serde_json::from_str(rule.get())
                    .map_err(|_| "this proxy is too old to read the rule".to_owned()),
            };
            read.unwrap_or_else(|why| {
                tracing::warn!(route = %origin, "{why}, so the rule answers 500; upgrade the proxy");
                closed(rule, why)
            })
        };
        Route {
            rules: self.rules.iter().map(rule).collect(),
            origin,
            created: self.created,
            listeners: self.listeners.into_owned(),
            hostnames: self.hostnames.into_owned(),
            certificates: self.certificates.into_owned(),
        }
    }
}

/// A match that cannot be read could have meant any request.
fn closed(rule: &RawValue, why: String) -> Rule {
    let Outline {
        index,
        name,
        host,
        is_default,
        is_implied,
        matches,
    } = serde_json::from_str(rule.get()).unwrap_or_default();
    let matches = matches
        .iter()
        .map(|it| serde_json::from_str::<Match>(it.get()).unwrap_or_default());
    Rule {
        index,
        name,
        host,
        is_default,
        is_implied,
        matches: matches.collect(),
        policy: None,
        backends: Vec::new(),
        failure: Some(why.into()),
    }
}
