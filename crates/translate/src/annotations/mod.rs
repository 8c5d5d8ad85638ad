//! Other controllers' annotations, each a row of a [`table`].
//!
//! None is dropped silently. One that we cannot honour is reported, and if it may restrict access,
//! what it covers answers 500.

use std::sync::Arc;

use tombolo_api::{Map, ObjectRef, Str};
use tombolo_model::kong::Plugin;
use tombolo_model::{
    BackendProtocol, FieldMatch, Filter, PathEdit, PlainHttp, Policy, Rewrite, Rule,
    UpstreamOptions,
};

use crate::engine::Context;
use crate::fault::Fault;
use crate::gateway::ingress_class;
use crate::kong::plugins;
use crate::nginx::declared::Declared;

mod foreign;
mod kong;
pub(crate) mod nginx;
pub(crate) mod table;
pub(crate) mod values;

pub(crate) use kong::plugin_fault;
pub(crate) use values::{items, nginx_time, ranges};

/// What the annotations of a route or an Ingress ask for.
#[derive(Default)]
pub(crate) struct ParsedAnnotations {
    /// For every rule.
    pub policy: Policy,
    /// Those that the built-in proxy is to run.
    pub global_plugins: Vec<Arc<Plugin>>,
    /// Why every request must fail.
    pub fault: Option<Fault>,

    /// Every path but an exact one is a regular expression.
    pub paths_are_patterns: bool,
    /// What marks a path as a regular expression, in place of `/~`.
    pub regex_marker: Option<Str>,
    /// Whether a rule gets a guard beside `policy`.
    has_nginx_guard: bool,
    /// Narrows every match to these.
    methods: Vec<Str>,
    headers: Vec<FieldMatch>,
    redirects: Redirects,
}

/// The annotations that decide together what plain HTTP gets.
#[derive(Default)]
struct Redirects {
    if_certificate: bool,
    always: bool,
    https_only: bool,
    /// What `https_only` answers with, in place of 426.
    status: Option<u16>,
    is_refused: bool,
}

/// What the annotations of a Service or a facade ask for.
#[derive(Default)]
pub(crate) struct ServiceAnnotations {
    pub options: UpstreamOptions,
    pub protocol: Option<BackendProtocol>,
    pub fault: Option<Fault>,
}

pub(crate) fn of_route(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
) -> ParsedAnnotations {
    let mut parsed = ParsedAnnotations::default();
    parsed.fault = kong::ROUTE.read(cx, id, annotations, &mut parsed);
    parsed.policy.guards.plain_http = parsed.redirects.plain_http();
    parsed
}

/// `declared` is what those of ingress-nginx ask for, with why requests must fail for them.
pub(crate) fn of_ingress(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
    class: &ObjectRef,
    (declared, of_nginx): (&Declared, Option<Fault>),
) -> ParsedAnnotations {
    let mut parsed = ParsedAnnotations::default();
    parsed.take_in(declared);
    let of_kong = kong::ROUTE.read(cx, id, annotations, &mut parsed);
    parsed.fault = of_nginx.or(of_kong);
    parsed.heed_global_plugins(cx, id, Some(class));
    // ingress-nginx never read another controller's, so there they have guarded nothing.
    let is_guard = if ingress_class::is_nginx_like(cx, class) {
        |_: &str, _: &str| false
    } else {
        table::may_restrict
    };
    let of_others = foreign::INGRESS.read_judging(cx, id, annotations, &mut parsed, is_guard);
    parsed.fault = parsed.fault.or(of_others);
    parsed.policy.guards.plain_http = parsed.redirects.plain_http();
    parsed
}

pub(crate) fn of_service(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &Map,
) -> ServiceAnnotations {
    let mut parsed = ServiceAnnotations::default();
    parsed.fault = kong::SERVICE.read(cx, id, annotations, &mut parsed);
    parsed
}

/// The manual's tables of annotations, in Markdown, each with the name of its block.
pub fn annotation_docs() -> [(&'static str, String); 5] {
    [
        ("nginx", nginx::to_markdown()),
        ("nginx-keys", crate::nginx::keys::to_markdown()),
        ("other", foreign::INGRESS.to_markdown()),
        ("kong-route", kong::ROUTE.to_markdown()),
        ("kong-service", kong::SERVICE.to_markdown()),
    ]
}

impl ParsedAnnotations {
    /// Takes what a rule's own policy can hold.
    fn take_in(&mut self, declared: &Declared) {
        self.redirects.if_certificate = declared.ssl_redirect;
        self.redirects.always = declared.force_ssl_redirect;
        self.policy.protocol = declared.protocol;
        self.policy.timeouts.io = declared.timeouts;
        self.policy.guards.sources = declared.sources();
        self.policy.guards.max_body_bytes = declared.max_body_bytes;
        self.has_nginx_guard = declared.may_guard();
        if declared.routes_as_nginx {
            return;
        }
        let Some(target) = &declared.rewrite_target else {
            self.paths_are_patterns = declared.use_regex;
            return;
        };
        let has_groups = target.contains('$');
        self.paths_are_patterns = declared.use_regex || has_groups;
        if !declared.rewrites_by_script() {
            let path = if has_groups {
                PathEdit::Template(target.clone())
            } else {
                PathEdit::Full(target.clone())
            };
            self.policy.filters.push(Filter::Rewrite(Rewrite {
                hostname: None,
                path: Some(path),
            }));
        }
    }

    /// Finds the global plugins that cover a route, and fails it if one cannot be applied. `class` is
    /// unset for a Gateway API route.
    pub fn heed_global_plugins(
        &mut self,
        cx: &mut Context<'_>,
        id: &ObjectRef,
        class: Option<&ObjectRef>,
    ) {
        match plugins::global_for(cx, class) {
            Ok(plugins) => self.global_plugins = plugins,
            Err(fault) => {
                cx.fault(id, fault.clone());
                self.fault.get_or_insert(fault);
            }
        }
    }

    /// Narrows the rules' matches, and closes the rules if that is called for. A rule that can no
    /// longer match goes.
    pub fn restrict(&self, rules: &mut Vec<Rule>) {
        let failure = self.fault.as_ref().map(|fault| Str::from(&fault.message));
        rules.retain_mut(|rule| {
            rule.failure = failure.clone().or(rule.failure.take());
            let had_matches = !rule.matches.is_empty();
            rule.matches.retain_mut(|matcher| {
                matcher.headers.extend_from_slice(&self.headers);
                if matcher.methods.is_empty() {
                    matcher.methods.clone_from(&self.methods);
                }
                self.methods.is_empty()
                    || matcher
                        .methods
                        .iter()
                        .all(|method| self.methods.contains(method))
            });
            !had_matches || !rule.matches.is_empty()
        });
    }

    /// Whether some clients are meant to be kept out.
    pub fn restrict_access(&self) -> bool {
        self.fault.is_some()
            || self.has_nginx_guard
            || self.policy.restricts_access()
            || self.global_plugins.iter().any(|it| it.restricts_access())
    }
}

impl Redirects {
    fn plain_http(&self) -> Option<PlainHttp> {
        if self.is_refused {
            Some(PlainHttp::Refuse)
        } else if self.https_only {
            Some(self.status.map_or(PlainHttp::Refuse, PlainHttp::Redirect))
        } else if self.always {
            Some(PlainHttp::Redirect(308))
        } else {
            self.if_certificate
                .then_some(PlainHttp::RedirectIfCertificate)
        }
    }
}
