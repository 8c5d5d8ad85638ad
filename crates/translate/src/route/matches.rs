//! What a rule matches.

use tombolo_api::gateway::{self as api, GrpcMethod, Method};
use tombolo_api::{Kind, Str};
use tombolo_model::{
    DataPlane, Feature, FieldMatch, Match, PathMatch, PatternBudget, ValueMatch,
    has_bare_alternatives,
};

use crate::fault::Fault;

/// A message shows this much of a pattern, so that its cause is never cut off.
const MAX_QUOTED_BYTES: usize = 200;

/// `field` is the rule's.
pub(super) fn translate(
    kind: Kind,
    declared: &[api::Match],
    field: &str,
    data_plane: DataPlane,
    budget: &mut PatternBudget,
) -> Result<Vec<Match>, Fault> {
    if !matches!(kind, Kind::HttpRoute | Kind::GrpcRoute) {
        return Ok(Vec::new());
    }
    if declared.is_empty() {
        return Ok(vec![Match::default()]);
    }
    let mut matches = Vec::with_capacity(declared.len());
    for (at, declared) in declared.iter().enumerate() {
        let fault = |why: &str| {
            Fault::new("UnsupportedValue", why).at(format_args!("{field}.matches[{at}]"))
        };
        let matcher = one(declared, budget).map_err(|why| fault(&why))?;
        data_plane
            .supports_all(&Feature::of_match(&matcher))
            .map_err(fault)?;
        matches.push(matcher);
    }
    Ok(matches)
}

fn one(declared: &api::Match, budget: &mut PatternBudget) -> Result<Match, String> {
    let path = match (&declared.method, &declared.path) {
        (Some(Method::Grpc(method)), _) => grpc_path(method, budget)?,
        (_, None) => PathMatch::default(),
        (_, Some(path)) => match path.kind.as_deref().unwrap_or("PathPrefix") {
            "PathPrefix" => PathMatch::Prefix(path.value.clone()),
            "Exact" => PathMatch::Exact(path.value.clone()),
            "RegularExpression" => PathMatch::Regex(regex(&path.value, budget)?),
            other => return Err(unknown(other)),
        },
    };
    Ok(Match {
        path,
        methods: if let Some(Method::Http(method)) = &declared.method {
            vec![method.clone()]
        } else {
            Vec::new()
        },
        headers: fields(&declared.headers, budget, |name| {
            name.to_ascii_lowercase().into()
        })?,
        query: fields(&declared.query_params, budget, Str::clone)?,
    })
}

fn grpc_path(declared: &GrpcMethod, budget: &mut PatternBudget) -> Result<PathMatch, String> {
    const ANY: &str = "[^/]+";
    Ok(
        match (
            declared.kind.as_deref().unwrap_or("Exact"),
            declared.service.as_deref(),
            declared.method.as_deref(),
        ) {
            (_, None, None) => PathMatch::default(),
            ("Exact", Some(service), Some(method)) => {
                PathMatch::Exact(format!("/{service}/{method}").into())
            }
            ("Exact", Some(service), None) => PathMatch::Prefix(format!("/{service}").into()),
            ("Exact", None, Some(method)) => {
                PathMatch::Regex(format!("/{ANY}/{}", regex::escape(method)).into())
            }
            ("RegularExpression", service, method) => {
                let [service, method] = [service, method].map(|part| {
                    part.unwrap_or(ANY)
                        .trim_start_matches('^')
                        .trim_end_matches('$')
                });
                let path = format!(
                    "/(?:{})/(?:{})",
                    regex(service, budget)?,
                    regex(method, budget)?
                );
                PathMatch::Regex(regex(&path, budget)?)
            }
            (other, ..) => return Err(unknown(other)),
        },
    )
}

/// Matches that take at least what `declared` would, from the parts of it that can be served.
pub(super) fn widened(
    declared: &[api::Match],
    data_plane: DataPlane,
    budget: &mut PatternBudget,
) -> Vec<Match> {
    let mut servable = |declared: &api::Match| {
        let matcher = one(declared, budget).ok()?;
        data_plane.supports_all(&Feature::of_match(&matcher)).ok()?;
        Some(matcher)
    };
    let widen = |declared: &api::Match| {
        let path_alone = api::Match {
            headers: Default::default(),
            query_params: Default::default(),
            ..declared.clone()
        };
        servable(declared)
            .or_else(|| servable(&path_alone))
            .unwrap_or_else(|| {
                let pattern = declared.path.as_ref().map_or("/", |path| &path.value);
                Match {
                    path: PathMatch::StartsWith(literal_start(pattern)),
                    ..Match::default()
                }
            })
    };
    declared.iter().map(widen).collect()
}

/// The text that every path starts with that a pattern could mean, even one that does not parse.
pub(super) fn literal_start(pattern: &str) -> Str {
    let pattern = pattern.strip_prefix("/~").unwrap_or(pattern);
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    // Each side of a `|` has a start of its own.
    if has_bare_alternatives(pattern) {
        return "/".into();
    }
    let mut end = pattern
        .find(|c: char| !c.is_ascii_alphanumeric() && !"/-_".contains(c))
        .unwrap_or(pattern.len());
    // A quantifier makes the character before it optional.
    if pattern[end..].starts_with(['?', '*', '{']) {
        end = end.saturating_sub(1);
    }
    format!("/{}", pattern[..end].trim_start_matches('/')).into()
}

/// Of several matches on one name, only the first counts.
fn fields(
    declared: &[api::FieldMatch],
    budget: &mut PatternBudget,
    canonical: impl Fn(&Str) -> Str,
) -> Result<Vec<FieldMatch>, String> {
    let mut fields: Vec<FieldMatch> = Vec::with_capacity(declared.len());
    for field in declared {
        let name = canonical(&field.name);
        let value = match field.kind.as_deref().unwrap_or("Exact") {
            "Exact" => ValueMatch::Exact(field.value.clone()),
            "RegularExpression" => ValueMatch::Regex(regex(&field.value, budget)?),
            other => return Err(unknown(other)),
        };
        if fields.iter().all(|earlier| earlier.name != name) {
            fields.push(FieldMatch { name, value });
        }
    }
    Ok(fields)
}

/// Returns the pattern if it compiles.
pub(crate) fn regex(pattern: &str, budget: &mut PatternBudget) -> Result<Str, String> {
    budget.admit(pattern).map_err(|cause| {
        let start = &pattern[..pattern.floor_char_boundary(MAX_QUOTED_BYTES)];
        let more = if start.len() < pattern.len() {
            "..."
        } else {
            ""
        };
        format!("the regular expression {start:?}{more} does not compile: {cause}")
    })
}

fn unknown(kind: &str) -> String {
    format!("the match type {kind:?} is not supported")
}
