//! What one Ingress's annotations ask for, each laid over the ConfigMap's value for it. A field has the
//! name of its annotation.

use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use tombolo_api::{ObjectRef, Str, syntax};
use tombolo_model::nginx::{
    self as model, AffinityCookie, Block, Demand, FieldName, NextUpstream, Pattern, Template,
};
use tombolo_model::{BackendProtocol, IoTimeouts, Sources, TlsChoices};

use super::controller::Controller;
use super::remote::Url;
use super::snippet::Snippet;
use super::variables::Names;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Declared {
    pub controller: Option<Arc<Controller>>,
    /// Whether its class is nginx-like, and on the built-in proxy.
    pub routes_as_nginx: bool,
    /// Whether any annotation asks for more than a rule's own policy can hold.
    pub needs_location: bool,
    pub names: Names,

    pub ssl_redirect: bool,
    pub force_ssl_redirect: bool,
    pub redirects: model::Redirects,
    pub permanent_redirect: Redirect,
    pub temporal_redirect: Redirect,
    pub from_to_www_redirect: bool,
    pub app_root: Option<Template>,

    pub use_regex: bool,
    pub rewrite_target: Option<Str>,
    pub forwarded_prefix: Option<Template>,
    pub aliases: Vec<Str>,

    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
    pub any_suffices: bool,
    pub password: Password,
    pub certificate: Certificate,
    pub auth: Auth,
    pub is_out_of_global_auth: bool,
    pub limits: Limits,
    pub cors: Cors,

    pub canary: Canary,
    pub has_affinity: bool,
    pub cookie: AffinityCookie,
    pub balancing: Balancing,

    pub protocol: Option<BackendProtocol>,
    pub max_body_bytes: Option<u64>,
    pub timeouts: IoTimeouts,
    pub proxying: model::Proxying,
    pub proxy_redirect_from: Option<Str>,
    pub proxy_redirect_to: Option<Str>,
    pub backend_tls: BackendTls,
    pub tls: Option<TlsChoices>,
    pub errors: model::Errors,
    pub mirror: Mirror,
    pub tracing: model::Tracing,

    /// The annotations that are mere directives.
    pub block: Block,
    pub custom_headers: Block,
    pub snippet: Option<Snippet>,
    pub server_snippet: Option<Snippet>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Redirect {
    pub url: Option<Template>,
    pub code: Option<u16>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Password {
    pub is_wanted: bool,
    pub secret: Option<ObjectRef>,
    pub is_map: bool,
    pub realm: Str,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Certificate {
    pub secret: Option<ObjectRef>,
    pub is_off: bool,
    pub demand: Option<Demand>,
    pub depth: Option<u8>,
    pub subject: Option<Pattern>,
    pub error_page: Option<Template>,
    pub is_passed_on: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Auth {
    pub url: Option<Url>,
    pub method: Option<Str>,
    pub sign_in: Option<Str>,
    pub sign_in_parameter: Option<Str>,
    pub response_headers: Vec<FieldName>,
    pub headers: Vec<(FieldName, Template)>,
    pub request_redirect: Option<Template>,
    pub always_sets_cookies: bool,
    pub cache_key: Option<Template>,
    pub cache_lifetimes: Vec<(u16, Duration)>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Limits {
    pub per_second: u32,
    pub per_minute: u32,
    pub burst_multiplier: Option<u32>,
    pub others: model::Limits,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Cors {
    pub is_enabled: bool,
    pub origins: Option<Vec<Str>>,
    pub methods: Option<Str>,
    pub headers: Option<Str>,
    pub exposed: Option<Str>,
    pub refuses_credentials: bool,
    pub max_age: Option<u32>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Canary {
    pub is_enabled: bool,
    pub header: Option<FieldName>,
    pub value: Option<Str>,
    pub pattern: Option<Pattern>,
    pub cookie: Option<Str>,
    pub weight: u32,
    pub total: u32,
    pub keeps_own_affinity: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Balancing {
    pub hash: Option<Template>,
    pub has_subsets: bool,
    pub subset_size: Option<u16>,
    pub by_latency: bool,
    pub by_cluster_ip: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct BackendTls {
    pub secret: Option<ObjectRef>,
    pub verifies: bool,
    pub depth: Option<u8>,
    pub name: Option<Str>,
    pub sends_name: bool,
    pub choices: TlsChoices,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Mirror {
    pub target: Option<Url>,
    pub host: Option<Template>,
    pub omits_body: bool,
}

impl Declared {
    /// With nginx's defaults for what no annotation has set yet.
    pub fn next_upstream(&mut self) -> &mut NextUpstream {
        self.proxying.next_upstream.get_or_insert(NextUpstream {
            on_error: true,
            on_timeout: true,
            on_bad_response: false,
            statuses: Vec::new(),
            any_method: false,
            tries: 3,
            within: None,
        })
    }

    pub fn sources(&self) -> Option<Arc<Sources>> {
        (self.allow.is_some() || !self.deny.is_empty()).then(|| {
            Arc::new(Sources {
                allow: self.allow.clone(),
                deny: self.deny.clone(),
            })
        })
    }

    /// Only the Ingress's own snippets can say so.
    pub fn any_suffices(&self) -> bool {
        let mut snippets = self.snippet.iter().chain(&self.server_snippet);
        snippets
            .find_map(|it| it.any_suffices)
            .unwrap_or(self.any_suffices)
    }

    /// On other classes, a target that is a mere path is a filter that every data plane has.
    pub fn rewrites_by_script(&self) -> bool {
        let is_path = |target: &Str| target.starts_with('/') && syntax::is_path_text(target);
        self.routes_as_nginx
            || self.forwarded_prefix.is_some()
            || !self.rewrite_target.as_ref().is_none_or(is_path)
    }

    /// Whether it asks for credentials, or has a snippet that refuses requests.
    pub fn may_guard(&self) -> bool {
        let has_global_auth = !self.is_out_of_global_auth
            && self
                .controller
                .as_ref()
                .is_some_and(|it| it.global_auth.url.is_some());
        has_global_auth
            || self.password.is_wanted
            || self.auth.url.is_some()
            || self.certificate.secret.is_some()
            || self
                .snippet
                .iter()
                .chain(&self.server_snippet)
                .any(|it| it.block.restricts_access)
    }

    pub fn balancing(&self) -> model::Balancing {
        let Balancing {
            hash,
            has_subsets,
            subset_size,
            by_latency,
            by_cluster_ip: _,
        } = &self.balancing;
        let name = if self.cookie.name.is_empty() {
            "INGRESSCOOKIE".into()
        } else {
            self.cookie.name.clone()
        };
        model::Balancing {
            cookie: self.has_affinity.then(|| {
                Arc::new(AffinityCookie {
                    name,
                    ..self.cookie.clone()
                })
            }),
            hash: hash.clone(),
            subset: has_subsets.then_some(subset_size.unwrap_or(3)),
            by_latency: *by_latency,
        }
    }
}

impl Limits {
    pub fn settle(&self) -> model::Limits {
        let periods = [(self.per_second, 1), (self.per_minute, 60)];
        let rate = |(requests, seconds): (u32, u64)| tombolo_model::RateLimit {
            requests,
            per: Duration::from_secs(seconds),
            // The burst is what may come beyond the first.
            burst: requests
                .saturating_mul(self.burst_multiplier.unwrap_or(5))
                .saturating_add(1),
            by: tombolo_model::LimitKey::Address,
        };
        model::Limits {
            rates: periods
                .into_iter()
                .filter(|(requests, _)| *requests > 0)
                .map(rate)
                .collect(),
            ..self.others.clone()
        }
    }
}

impl Cors {
    pub fn settle(&self) -> Option<Box<model::Cors>> {
        const METHODS: &str = "GET, PUT, POST, DELETE, PATCH, OPTIONS";
        const HEADERS: &str = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization";
        if !self.is_enabled {
            return None;
        }
        let headers = [
            (
                http::header::ACCESS_CONTROL_ALLOW_CREDENTIALS,
                (!self.refuses_credentials).then(|| "true".into()),
            ),
            (
                http::header::ACCESS_CONTROL_ALLOW_METHODS,
                Some(self.methods.clone().unwrap_or(METHODS.into())),
            ),
            (
                http::header::ACCESS_CONTROL_ALLOW_HEADERS,
                Some(self.headers.clone().unwrap_or(HEADERS.into())),
            ),
            (
                http::header::ACCESS_CONTROL_EXPOSE_HEADERS,
                self.exposed.clone(),
            ),
            (
                http::header::ACCESS_CONTROL_MAX_AGE,
                Some(self.max_age.unwrap_or(1_728_000).to_string().into()),
            ),
        ];
        Some(Box::new(model::Cors {
            origins: self.origins.clone(),
            headers: headers
                .into_iter()
                .filter_map(|(name, value)| Some((FieldName(name), value?)))
                .collect(),
        }))
    }
}
