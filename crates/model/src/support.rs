//! What each data plane can serve.
//!
//! Translation asks here before it puts anything into the Model that only some data planes have, so
//! a data plane can rely on its Model holding nothing else.

use crate::{
    Filter, IoTimeouts, Match, PathEdit, PathMatch, Policy, Redirect, Rule, Timeouts,
    has_bare_alternatives,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataPlane {
    Proxy,
    Kong,
}

/// Something that not every data plane has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    QueryMatch,
    /// A path's regular expression that does not start with `/`, or has a `|` outside every group.
    FreePathPattern,
    RequestTimeout,
    /// A backend's protocol or I/O timeouts, set on the route.
    BackendSettingsOnRoute,
    BackendFilters,
    /// The Services of one rule differ in their `konghq.com/` annotations.
    MixedServices,
    Mirror,
    /// `$(` in a header's value or a new path.
    DollarParenthesis,
    /// A redirect other than to HTTPS alone, or to a hostname with the path kept or replaced whole.
    PartialRedirect,
    ClientCertificates,
    BackendTls,
    TrafficPolicy,
    ExternalAuth,
    Retry,
    SessionPersistence,
    /// Those of ingress-nginx beyond sources, sizes, redirects to HTTPS and rewrites.
    NginxAnnotations,
}

impl DataPlane {
    /// The error says what is lacking, and what to do in its place.
    pub fn supports(self, feature: Feature) -> Result<(), &'static str> {
        match self {
            Self::Proxy => Ok(()),
            Self::Kong => Err(match feature {
                Feature::QueryMatch => "Kong cannot match query parameters",
                Feature::FreePathPattern => {
                    "on Kong a path's regular expression must start with '/', and keep '|' within \
                     a group"
                }
                Feature::RequestTimeout => {
                    "Kong has no timeouts.request; use timeouts.backendRequest"
                }
                Feature::BackendSettingsOnRoute => {
                    "is not supported on Kong; annotate the Service with konghq.com/"
                }
                Feature::BackendFilters => "Kong cannot filter for one backend alone",
                Feature::MixedServices => {
                    "on Kong the Services of a rule must have the same konghq.com/ annotations"
                }
                Feature::Mirror => "Kong cannot mirror requests",
                // Its transformer plugins take what follows for Lua.
                Feature::DollarParenthesis => "Kong would run \"$(\" as code",
                Feature::PartialRedirect => {
                    "Kong redirects only to HTTPS, or to a hostname with the whole path kept or \
                     replaced"
                }
                Feature::ClientCertificates => "Kong cannot check client certificates",
                Feature::BackendTls => "a BackendTLSPolicy is not supported on Kong",
                Feature::TrafficPolicy => {
                    "a TrafficPolicy is not supported on Kong; use its plugins"
                }
                Feature::ExternalAuth => "Kong has no external authorisation",
                Feature::Retry => "on Kong, annotate the Service with konghq.com/retries",
                Feature::SessionPersistence => "on Kong, use a KongUpstreamPolicy",
                Feature::NginxAnnotations => "is not supported on Kong",
            }),
        }
    }

    /// Fails on the first feature that is lacking.
    pub fn supports_all(self, features: &[Feature]) -> Result<(), &'static str> {
        features
            .iter()
            .try_for_each(|feature| self.supports(*feature))
    }
}

impl Feature {
    pub fn of_match(matcher: &Match) -> Vec<Self> {
        let mut features = Vec::new();
        if !matcher.query.is_empty() {
            features.push(Self::QueryMatch);
        }
        if let PathMatch::Regex(pattern) | PathMatch::RegexPrefix(pattern) = &matcher.path {
            let start = pattern.trim_start_matches("(?i)").trim_start_matches('^');
            if !start.starts_with('/') || has_bare_alternatives(pattern) {
                features.push(Self::FreePathPattern);
            }
        }
        features
    }

    /// What it takes to carry a rule out, once it has matched.
    pub fn of_rule(rule: &Rule) -> Vec<Self> {
        let mut features = Self::of_policy(rule.policy());
        if rule.backends.iter().any(|it| !it.filters.is_empty()) {
            features.push(Self::BackendFilters);
        }
        features
    }

    pub fn of_policy(policy: &Policy) -> Vec<Self> {
        let Policy {
            // Every data plane has these.
            plain_http_only: _,
            server_names: _,
            guards:
                crate::Guards {
                    sources: _,
                    max_body_bytes: _,
                    plain_http: _,
                },
            strip_path: _,
            replace_host: _,
            // Translation asks for these as it reads them, as they close no rule by themselves.
            attached: _,
            retry: _,
            session: _,
            plugins: _,
            nginx: _,
            // These depend on it.
            filters,
            protocol,
            timeouts:
                Timeouts {
                    request,
                    attempt: _,
                    io,
                },
        } = policy;
        let mut features = Vec::new();
        if request.is_some_and(|timeout| !timeout.is_zero()) {
            features.push(Self::RequestTimeout);
        }
        if protocol.is_some() || *io != IoTimeouts::default() {
            features.push(Self::BackendSettingsOnRoute);
        }
        features.extend(filters.iter().filter_map(Self::of_filter));
        features
    }

    /// What it takes to put this text into a header or a path.
    pub fn of_text(text: &str) -> Option<Self> {
        text.contains("$(").then_some(Self::DollarParenthesis)
    }

    fn of_filter(filter: &Filter) -> Option<Self> {
        match filter {
            Filter::Mirror(_) => Some(Self::Mirror),
            Filter::RequestHeaders(edits) | Filter::ResponseHeaders(edits) => {
                let mut pairs = edits.set.iter().chain(&edits.add);
                pairs.find_map(|(_, value)| Self::of_text(value))
            }
            Filter::Rewrite(rewrite) => {
                let (PathEdit::Full(path) | PathEdit::Prefix(path) | PathEdit::Template(path)) =
                    rewrite.path.as_ref()?;
                Self::of_text(path)
            }
            Filter::Redirect(redirect) => is_partial(redirect).then_some(Self::PartialRedirect),
            Filter::Cors(_) => None,
        }
    }
}

fn is_partial(redirect: &Redirect) -> bool {
    let Redirect {
        scheme,
        hostname,
        port,
        path,
        status,
    } = redirect;
    if hostname.is_some() {
        return !matches!(path, None | Some(PathEdit::Full(_)));
    }
    scheme.as_deref() != Some("https") || port.is_some() || path.is_some() || *status == 303
}
