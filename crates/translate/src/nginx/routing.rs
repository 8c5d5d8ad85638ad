//! The rules that ingress-nginx makes of an Ingress, where they differ from what Kubernetes defines.

use std::collections::BTreeSet;

use tombolo_api::ingress::{Ingress, Path, PathType};
use tombolo_api::{ObjectRef, Record, Str};
use tombolo_model::nginx::{Part, Return, Template, Variable};
use tombolo_model::{HostCertificate, Match, PathMatch, PatternBudget, Rule, hostname};

use super::declared::Declared;
use super::host;
use crate::engine::Context;
use crate::route::ingress::Draft;
use crate::route::matches;

/// The matches of a path on a host that has patterns: each starts the path, in any case.
pub(crate) fn patterns(
    path: &Path,
    declared: &Declared,
    budget: &mut PatternBudget,
) -> Result<Vec<PathMatch>, String> {
    let text = &path.path;
    if text == "/" {
        // As a pattern, an exact `/` would take the whole host from another Ingress's guards.
        let is_exact = path.kind == PathType::Exact;
        return Ok(vec![if is_exact {
            PathMatch::Exact(text.clone())
        } else {
            PathMatch::default()
        }]);
    }
    let mut pattern = |source: &str| {
        let source = format!("(?i){}", with_escapes(source));
        matches::regex(&source, budget).map(PathMatch::RegexPrefix)
    };
    if declared.use_regex || declared.rewrite_target.is_some() {
        return Ok(vec![pattern(text)?]);
    }
    // Another Ingress has made this path a pattern, which must not break it.
    let (source, whole) = match pattern(text) {
        Ok(whole) => (text.to_string(), whole),
        Err(_) => (regex::escape(text), pattern(&regex::escape(text))?),
    };
    if path.kind == PathType::Prefix && !text.ends_with('/') {
        return Ok(vec![whole, pattern(&format!("{source}/"))?]);
    }
    Ok(vec![whole])
}

/// To nginx a final slash counts, and `/` is one path whatever its type.
pub(crate) fn literal(by_kubernetes: PathMatch) -> PathMatch {
    match by_kubernetes {
        PathMatch::StartsWith(text) | PathMatch::Prefix(text) if text == "/" => {
            PathMatch::default()
        }
        PathMatch::Prefix(text) if text.ends_with('/') => PathMatch::StartsWith(as_sent(&text)),
        PathMatch::Prefix(text) => PathMatch::Prefix(as_sent(&text)),
        PathMatch::StartsWith(text) => PathMatch::StartsWith(as_sent(&text)),
        PathMatch::Exact(text) => PathMatch::Exact(as_sent(&text)),
        other => other,
    }
}

/// nginx matches a decoded path and the router an encoded one, so this is what stands there for a
/// character that clients must encode.
fn escape_of(c: char) -> Option<String> {
    if c.is_ascii() && c != ' ' {
        return None;
    }
    let text = c.to_string();
    Some(text.bytes().map(|byte| format!("%{byte:02X}")).collect())
}

fn as_sent(text: &str) -> Str {
    let pieces = text.chars().map(|c| escape_of(c).unwrap_or(c.into()));
    pieces.collect::<String>().into()
}

/// Lets each such character of a pattern match its escape too, unless it is in a class.
fn with_escapes(pattern: &str) -> String {
    let mut widened = String::new();
    let mut is_in_class = false;
    let mut is_quoted = false;
    for c in pattern.chars() {
        match escape_of(c) {
            Some(escape) if !is_in_class && !is_quoted => widened += &format!("(?:{c}|{escape})"),
            _ => widened.push(c),
        }
        if !is_quoted && matches!(c, '[' | ']') {
            is_in_class = c == '[';
        }
        is_quoted = !is_quoted && c == '\\';
    }
    widened
}

/// For a path `/a/`, the rule that sends `/a` there.
pub(crate) fn slash_redirect<'a>(of: &Draft<'a>) -> Option<Draft<'a>> {
    let [Match { path, .. }] = &of.rule.matches[..] else {
        return None;
    };
    let bare = path
        .text()
        .strip_suffix('/')
        .filter(|bare| !bare.is_empty() && !path.is_pattern())?;
    let target = [
        Part::Text(path.text().clone()),
        Part::Variable(Variable::IsArgs),
        Part::Variable(Variable::Args),
    ];
    Some(Draft {
        rule: Rule {
            is_implied: true,
            matches: vec![Match {
                path: PathMatch::Exact(bare.into()),
                ..Match::default()
            }],
            ..of.rule.clone()
        },
        answer: Some(Return {
            status: 301,
            text: Some(Template(target.to_vec())),
        }),
        ..of.clone()
    })
}

/// For each host, a rule that sends its twin with or without `www.` there, unless an Ingress has that.
pub(crate) fn www_redirects<'a>(
    cx: &mut Context<'_>,
    ingress: &Record<Ingress>,
    class: &ObjectRef,
    declared: &Declared,
) -> Vec<Draft<'a>> {
    let status = declared
        .controller
        .as_ref()
        .map_or(308, |it| it.global.https_redirect_status);
    let mut seen = BTreeSet::new();
    let mut drafts = Vec::new();
    for (index, rule) in ingress.rules.iter().enumerate() {
        let Some(host) = rule
            .host
            .as_ref()
            .filter(|it| !it.starts_with('*') && seen.insert(*it))
        else {
            continue;
        };
        let twin: Str = host
            .strip_prefix("www.")
            .map_or_else(|| format!("www.{host}").into(), Str::from);
        if host::is_declared(cx, &class.name, &twin) {
            continue;
        }
        let target = vec![
            Part::Variable(Variable::ForwardedScheme),
            Part::Text(format!("://{host}:").into()),
            Part::Variable(Variable::ForwardedPort),
            Part::Variable(Variable::RequestUriWithoutSlash),
        ];
        let rule = Rule {
            index: index as u32,
            host: Some(twin),
            is_default: true,
            matches: vec![Match::default()],
            ..Rule::default()
        };
        drafts.push(Draft {
            rule,
            path: None,
            backend: None,
            answer: Some(Return {
                status,
                text: Some(Template(target)),
            }),
        });
    }
    drafts
}

/// Gives each host of the rules that `spec.tls` does not list a certificate of the Ingress that has its name.
pub(crate) fn cover_unlisted_hosts(certificates: &mut Vec<HostCertificate>, rules: &[Rule]) {
    let hosts: BTreeSet<&Str> = rules.iter().flat_map(|rule| &rule.host).collect();
    let listed: BTreeSet<Str> = certificates
        .iter()
        .flat_map(|it| it.hostname.clone())
        .collect();
    let mut distinct: Vec<_> = certificates
        .iter()
        .map(|it| it.certificate.clone())
        .collect();
    distinct.dedup();
    for host in hosts.into_iter().filter(|host| !listed.contains(*host)) {
        let is_one_label = |name: &Str| name.matches('.').count() == host.matches('.').count();
        let covering = distinct.iter().find(|it| {
            it.names
                .iter()
                .any(|name| hostname::covers(name, host) && is_one_label(name))
        });
        certificates.extend(covering.map(|it| HostCertificate {
            hostname: Some(host.clone()),
            certificate: it.clone(),
        }));
    }
}
