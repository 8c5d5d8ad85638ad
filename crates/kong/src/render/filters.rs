//! Filters and guards, as Kong's bundled plugins.

use serde_json::{Value, json};
use tombolo_model::{
    Cors, Filter, Guard, Guards, HeaderEdits, Match, PathEdit, PathMatch, Redirect, Sources, Str,
};

use super::tidy;

/// `scheme` is that of the route's listeners, for a redirect that names none.
pub(super) fn plugins(
    filters: &[Filter],
    guards: &Guards,
    matcher: &Match,
    scheme: &str,
) -> Vec<Value> {
    let mut request = HeaderEdits::default();
    let mut response = HeaderEdits::default();
    let mut host = None;
    let mut uri = None;
    let mut plugins = Vec::new();
    let mut add = |name: &str, config: Value| {
        let config = tidy(config);
        plugins.extend((config != json!({})).then(|| json!({ "name": name, "config": config })));
    };
    for filter in filters {
        match filter {
            Filter::RequestHeaders(edits) => request = edits.clone(),
            Filter::ResponseHeaders(edits) => response = edits.clone(),
            Filter::Rewrite(rewrite) => {
                host = rewrite.hostname.clone();
                uri = rewrite
                    .path
                    .as_ref()
                    .map(|edit| rewritten(edit, &matcher.path));
            }
            Filter::Redirect(redirect) => {
                add("redirect", location(redirect, scheme).unwrap_or(json!({})))
            }
            Filter::Cors(cors) => add("cors", self::cors(cors)),
            // Translation refuses it.
            Filter::Mirror(_) => {}
        }
    }
    request.set.extend(host.map(|host| ("host".into(), host)));
    add("request-transformer", transformer(&request, uri));
    add("response-transformer", transformer(&response, None));
    for guard in guards.in_order() {
        match guard {
            Guard::Sources(Sources { allow, deny }) => {
                add("ip-restriction", json!({ "allow": allow, "deny": deny }));
            }
            Guard::MaxBodyBytes(bytes) => add(
                "request-size-limiting",
                json!({ "allowed_payload_size": bytes, "size_unit": "bytes" }),
            ),
            // The route's protocols express it.
            Guard::PlainHttp(_) => {}
        }
    }
    plugins
}

/// Kong's `replace` changes a header that is there and its `add` one that is not, so setting takes
/// both.
fn transformer(edits: &HeaderEdits, uri: Option<String>) -> Value {
    let pairs = |pairs: &[(Str, Str)]| {
        pairs
            .iter()
            .map(|(name, value)| format!("{name}:{value}"))
            .collect::<Vec<_>>()
    };
    json!({
        "remove": tidy(json!({ "headers": edits.remove })),
        "replace": tidy(json!({ "headers": pairs(&edits.set), "uri": uri })),
        "add": tidy(json!({ "headers": pairs(&edits.set) })),
        "append": tidy(json!({ "headers": pairs(&edits.add) })),
    })
}

/// The template for the new path. Its groups are those of the paths that the route gets.
fn rewritten(edit: &PathEdit, matched: &PathMatch) -> String {
    const REST: &str = "uri_captures[1]";
    let is_root =
        matches!(matched, PathMatch::Prefix(prefix) if prefix.trim_end_matches('/').is_empty());
    match edit {
        PathEdit::Full(path) => if path.is_empty() { "/" } else { path }.to_owned(),
        PathEdit::Prefix(prefix) => match prefix.trim_end_matches('/') {
            prefix if is_root => format!("{prefix}/$({REST})"),
            "" => format!("$({REST} == nil and \"/\" or {REST})"),
            prefix => format!("{prefix}$({REST})"),
        },
        PathEdit::Template(template) => (1..=9).fold(template.to_string(), |text, n| {
            text.replace(&format!("${n}"), &format!("$(uri_captures[{n}])"))
        }),
    }
}

/// `None` for a redirect to HTTPS alone, which the route's protocols express.
fn location(redirect: &Redirect, scheme: &str) -> Option<Value> {
    let scheme = redirect.scheme.as_deref().unwrap_or(scheme);
    let host = redirect.hostname.as_ref()?;
    let port = redirect
        .port
        .filter(|port| !matches!((scheme, port), ("http", 80) | ("https", 443)));
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let path = if let Some(PathEdit::Full(path)) = &redirect.path {
        Some(path.as_str())
    } else {
        None
    };
    let location = format!("{scheme}://{host}{port}{}", path.unwrap_or("/"));
    Some(
        json!({ "status_code": redirect.status, "location": location, "keep_incoming_path": path.is_none() }),
    )
}

fn cors(cors: &Cors) -> Value {
    // Kong reads an origin as a pattern.
    let origin = |origin: &Str| {
        if origin == "*" {
            origin.to_string()
        } else {
            regex::escape(origin).replace("\\*", ".+")
        }
    };
    // With no list Kong allows every method and header, so only "*" may leave it out.
    let list = |items: &[Str], least: &[&str]| match items {
        [] => json!(least),
        [any] if any == "*" => Value::Null,
        items => json!(items),
    };
    if cors.allow_origins.is_empty() {
        return json!({});
    }
    json!({
        "origins": cors.allow_origins.iter().map(origin).collect::<Vec<_>>(),
        "methods": list(&cors.allow_methods, &["GET", "HEAD", "POST"]),
        "headers": list(&cors.allow_headers, &["Accept"]),
        "exposed_headers": cors.expose_headers,
        "credentials": cors.allow_credentials,
        "max_age": cors.max_age,
    })
}
