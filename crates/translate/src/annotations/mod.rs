//! Other controllers' annotations.
//!
//! None is dropped silently. One that we cannot honour is reported, and if it may restrict access,
//! what it covers answers 500.

use std::fmt::Display;
use std::net::IpAddr;

use ipnet::IpNet;
use tombolo_api::{ObjectRef, Str};
use tombolo_model::{FieldMatch, Filter, RouteOptions, Rule};

use crate::engine::Context;

pub(crate) mod foreign;
pub(crate) mod kong;
pub(crate) mod nginx;

/// What the annotations of a route or an Ingress ask for.
#[derive(Default)]
pub(crate) struct ParsedAnnotations {
    options: RouteOptions,
    /// Narrows every match to these.
    methods: Vec<Str>,
    headers: Vec<FieldMatch>,
    filters: Vec<Filter>,
    /// Why every request must fail.
    pub failure: Option<Str>,
    /// The object must not be served at all.
    pub is_withdrawn: bool,
    /// Every path but an exact one is a regular expression.
    pub paths_are_patterns: bool,
    /// What marks a path as a regular expression, in place of `/~`.
    pub regex_marker: Option<Str>,
}

impl ParsedAnnotations {
    pub fn apply(&self, rules: &mut Vec<Rule>) {
        rules.retain_mut(|rule| {
            rule.filters.extend_from_slice(&self.filters);
            rule.failure = self.failure.clone().or(rule.failure.take());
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
        let options = &self.options;
        self.failure.is_some()
            || options.allowed_sources.is_some()
            || !options.denied_sources.is_empty()
            || !options.plugins.is_empty()
    }

    pub fn into_options(self) -> Option<Box<RouteOptions>> {
        (self.options != RouteOptions::default()).then(|| Box::new(self.options))
    }
}

/// Why an annotation is not honoured.
enum AnnotationError {
    /// Serving without it does no harm.
    Ignored(String),
    /// It may restrict access.
    Guards(String),
}

impl AnnotationError {
    fn unsupported(key: &str, value: &str) -> Self {
        let why = "is not supported".to_owned();
        if foreign::may_restrict(key, value) {
            Self::Guards(why)
        } else {
            Self::Ignored(why)
        }
    }

    /// Reports the problem, and returns why requests must fail, if they must.
    fn report(self, cx: &mut Context<'_>, id: &ObjectRef, key: &str) -> Option<Str> {
        let field = format_args!("metadata.annotations.{key}");
        match self {
            Self::Ignored(why) => {
                cx.warn(
                    id,
                    "IgnoredAnnotation",
                    field,
                    format_args!("{why}, and has no effect"),
                );
                None
            }
            Self::Guards(why) => {
                let why = format!(
                    "{why}, and may restrict access, so requests get 500; remove it to serve them"
                );
                cx.error(id, "UnsupportedAnnotation", field, &why);
                Some(format!("{key} {why}").into())
            }
        }
    }
}

/// Offers `read` each annotation under `prefix`, by the rest of its key, and reports what it
/// refuses.
fn read_all(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    annotations: &tombolo_api::Map,
    prefix: &str,
    mut read: impl FnMut(&str, &str) -> Result<(), AnnotationError>,
) -> Option<Str> {
    let mut failure = None;
    for (key, value) in annotations {
        if let Some(Err(problem)) = key
            .strip_prefix(prefix)
            .map(|name| read(name, value.trim()))
        {
            failure = failure.or(problem.report(cx, id, key));
        }
    }
    failure
}

fn expected(what: impl Display) -> AnnotationError {
    AnnotationError::Ignored(format!("must be {what}"))
}

fn boolean(value: &str) -> Result<bool, AnnotationError> {
    value
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| expected("true or false"))
}

pub(crate) fn items(value: &str) -> impl Iterator<Item = &str> {
    value
        .split([',', '\n'])
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// A list of ranges or single addresses.
pub(crate) fn ranges(value: &str) -> Result<Vec<IpNet>, String> {
    let range = |item: &str| {
        item.parse()
            .or_else(|_| item.parse::<IpAddr>().map(IpNet::from))
    };
    items(value)
        .map(|item| {
            range(item).map_err(|_| format!("holds {item:?}, which is no address or CIDR range"))
        })
        .collect()
}
