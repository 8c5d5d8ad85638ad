//! The annotations that choose a Service, and one of its endpoints.

use tombolo_api::{Str, syntax};
use tombolo_model::PatternBudget;

use super::{Annotation, header_name};
use crate::annotations::table::{ParseError, invalid};
use crate::annotations::values::{either, expected, go_boolean, integer};

#[rustfmt::skip]
pub(super) const CANARY: &[Annotation] = &[
    set!(plain "canary", "The Ingress takes a share of the one that has its host, path and `pathType`, behind that one's guards",
        |it, value| it.canary.is_enabled = go_boolean(value)?),
    set!(new "canary-by-header", "A header whose value `always` or `never` decides", |it, value| it.canary.header = Some(header_name(value)?)),
    set!(new "canary-by-header-value", "The value that chooses the canary, in their place", |it, value| it.canary.value = Some(value.into())),
    set!(new "canary-by-header-pattern", "A pattern that does",
        |it, value| it.canary.pattern = Some(it.names.pattern(value, &mut PatternBudget::default()).map_err(invalid)?)),
    set!(new "canary-by-cookie", "A cookie that decides next", |it, value| it.canary.cookie = Some(cookie_name(value)?)),
    set!(new "canary-weight", "Its share of the rest", |it, value| it.canary.weight = integer(value)?),
    set!(new "canary-weight-total", "What that is a share of, at least 100", |it, value| it.canary.total = integer(value)?),
];

#[rustfmt::skip]
pub(super) const BALANCING: &[Annotation] = &[
    set!(new "affinity", "`cookie` keeps a client on one endpoint", |it, value| it.has_affinity = either(value, "cookie", "none")?),
    set!(new "affinity-mode", "With `persistent`, new endpoints take no client away",
        |it, value| it.cookie.is_persistent = either(value, "persistent", "balanced")?),
    set!(new "affinity-canary-behavior", "With `legacy`, a canary does not take the main Ingress's cookie",
        |it, value| it.canary.keeps_own_affinity = either(value, "legacy", "sticky")?),
    set!(new "session-cookie-name", "By default `INGRESSCOOKIE`", |it, value| it.cookie.name = cookie_name(value)?),
    set!(new "session-cookie-path", "By default the rule's", |it, value| it.cookie.path = Some(attribute(value)?)),
    set!(new "session-cookie-domain", "Its `Domain`", |it, value| it.cookie.domain = Some(attribute(value)?)),
    set!(new "session-cookie-samesite", "Its `SameSite`", |it, value| {
        let known = ["None", "Lax", "Strict"].into_iter().find(|known| known.eq_ignore_ascii_case(value));
        it.cookie.same_site = Some(known.ok_or_else(|| expected("None, Lax or Strict"))?.into());
    }),
    set!(new "session-cookie-conditional-samesite-none", "Old browsers that would drop `SameSite=None` do not get it",
        |it, value| it.cookie.spares_old_browsers = go_boolean(value)?),
    set!(new "session-cookie-secure", "It is `Secure` over plain HTTP too", |it, value| it.cookie.is_always_secure = go_boolean(value)?),
    set!(new "session-cookie-max-age", "Its `Max-Age`, in seconds", |it, value| it.cookie.max_age = Some(integer(value)?)),
    set!(new "session-cookie-expires", "Its `Expires`, in seconds from now", |it, value| it.cookie.expires = Some(integer(value)?)),
    set!(new "session-cookie-change-on-failure", "A client whose endpoint fails once stays with the next",
        |it, value| it.cookie.changes_on_failure = go_boolean(value)?),
    set!(new "upstream-hash-by", "Requests with one value of this text go to one endpoint", |it, value| it.balancing.hash = Some(it.template(value)?)),
    set!(new "upstream-hash-by-subset", "They go to any of a few", |it, value| it.balancing.has_subsets = go_boolean(value)?),
    set!(new "upstream-hash-by-subset-size", "How many, by default 3", |it, value| it.balancing.subset_size = Some(integer(value)?).filter(|it| *it > 0)),
    set!(new "load-balance", "`round_robin`, or `ewma` for the least latency", |it, value| it.balancing.by_latency = either(value, "ewma", "round_robin")?),
    set!(new "service-upstream", "The Service is called by its cluster IP, as a mesh's sidecar needs",
        |it, value| it.balancing.by_cluster_ip = go_boolean(value)?),
];

fn cookie_name(value: &str) -> Result<Str, ParseError> {
    syntax::is_token(value)
        .then(|| value.into())
        .ok_or_else(|| expected("the name of a cookie"))
}

fn attribute(value: &str) -> Result<Str, ParseError> {
    let is_fit = syntax::is_header_value(value) && !value.contains(';');
    is_fit
        .then(|| value.into())
        .ok_or_else(|| invalid("may hold no ';' or control character"))
}
