//! `correlation-id`, and the two transformers, as far as they leave bodies alone.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use http::header::HOST;
use http::{HeaderName, HeaderValue, Method};
use tombolo_model::Str;
use tombolo_model::kong::Plugin;
use tombolo_model::kong::builtin::{Builtin, CorrelationId, Edits, Generator, RequestTransformer};

use super::config;
use crate::message::{Head, Reason, Reply, Request, ResponseHead};
use crate::policy::{Visit, headers};

/// One argument of a query. Those that are not edited keep the client's spelling.
pub(super) struct Argument {
    pub name: String,
    spelling: String,
}

pub(super) fn correlate(config: &CorrelationId, visit: &mut Visit<'_>) {
    static PROCESS: LazyLock<String> = LazyLock::new(uuid);
    static COUNTER: AtomicU64 = AtomicU64::new(1);
    let Ok(name) = config.header_name.parse::<HeaderName>() else {
        return;
    };
    let head = &mut visit.request.head;
    let id = head
        .get_owned(&name)
        .filter(|id| !id.is_empty())
        .or_else(|| {
            headers::value_of(&match config.generator {
                Generator::Uuid => uuid(),
                Generator::UuidCounter | Generator::Tracker => {
                    format!("{}#{}", *PROCESS, COUNTER.fetch_add(1, Ordering::Relaxed))
                }
            })
        });
    if config.echo_downstream {
        visit.response.set(name.clone(), id.clone());
    }
    if let Some(id) = id {
        head.set(name, id);
    }
}

/// Of version 4.
fn uuid() -> String {
    let bits = rand::random::<u128>() & !(0xf << 76 | 0b11 << 62) | 0x4 << 76 | 0b10 << 62;
    let hex = format!("{bits:032x}");
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

pub(super) fn transform_request(
    config: &RequestTransformer,
    request: &mut Request,
) -> Result<(), Reply> {
    let RequestTransformer {
        http_method,
        remove,
        rename,
        replace,
        add,
        append,
    } = config;
    edit_headers([remove, rename, replace, add, append], &mut request.head);
    let method = http_method.as_ref().and_then(|it| it.parse().ok());
    // A response to HEAD has no body, whatever its head says, so the two cannot stand for each other.
    if let Some(method) =
        method.filter(|it| *it != Method::HEAD && request.head.line.method != Method::HEAD)
    {
        request.head.line.method = method;
    }
    request.facts.replaced_path.clone_from(&replace.uri);
    if [remove, rename, replace, add, append]
        .iter()
        .all(|it| it.querystring.is_empty())
    {
        return Ok(());
    }
    edit_query(request, |all| {
        for (name, _) in pairs(&remove.querystring) {
            all.retain(|it| it.name != name);
        }
        for (old, new) in pairs(&rename.querystring).filter(|(old, new)| old != new) {
            if all.iter().any(|it| it.name == old) {
                all.retain(|it| it.name != new);
            }
            for argument in all.iter_mut().filter(|it| it.name == old) {
                let (_, value) = form_urlencoded::parse(argument.spelling.as_bytes())
                    .next()
                    .unwrap_or_default();
                let replacement = Argument::new(new, &value);
                *argument = replacement;
            }
        }
        for (name, value) in pairs(&replace.querystring) {
            if let Some(at) = all.iter().position(|it| it.name == name) {
                all.retain(|it| it.name != name);
                all.insert(at, Argument::new(name, value));
            }
        }
        for (name, value) in pairs(&add.querystring) {
            if all.iter().all(|it| it.name != name) {
                all.push(Argument::new(name, value));
            }
        }
        all.extend(pairs(&append.querystring).map(|(name, value)| Argument::new(name, value)));
    })
}

pub(in crate::policy) fn transform_response(plugin: &Plugin, head: &mut ResponseHead) {
    if let Some(Builtin::ResponseTransformer(it)) = config(plugin) {
        edit_headers(
            [&it.remove, &it.rename, &it.replace, &it.add, &it.append],
            head,
        );
    }
}

pub(super) fn edit_query(
    request: &mut Request,
    edit: impl FnOnce(&mut Vec<Argument>),
) -> Result<(), Reply> {
    let argument = |spelling: &str| {
        let (name, _) = form_urlencoded::parse(spelling.as_bytes()).next()?;
        Some(Argument {
            name: name.into_owned(),
            spelling: spelling.to_owned(),
        })
    };
    let mut all: Vec<_> = request
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(argument)
        .collect();
    edit(&mut all);
    let spellings: Vec<_> = all.into_iter().map(|it| it.spelling).collect();
    let mark = if spellings.is_empty() { "" } else { "?" };
    let target = &mut request.head.line.target;
    *target = format!("{}{mark}{}", target.path(), spellings.join("&"))
        .parse()
        .map_err(|_| Reason::BadPath)?;
    Ok(())
}

fn edit_headers<Line>([remove, rename, replace, add, append]: [&Edits; 5], head: &mut Head<Line>) {
    fn fields(items: &[Str]) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        pairs(items).filter_map(|(name, value)| {
            Some((name.parse().ok()?, headers::value_of(value.trim())?))
        })
    }
    for (name, _) in pairs(&remove.headers) {
        head.remove(name);
    }
    for (old, new) in pairs(&rename.headers) {
        let values: Vec<HeaderValue> = head
            .get_all(old)
            .filter_map(|it| it.try_into().ok())
            .collect();
        let (Ok(new), true) = (new.trim().parse::<HeaderName>(), head.remove(old)) else {
            continue;
        };
        head.remove(&new);
        for value in values {
            head.append(new.clone(), value);
        }
    }
    for (name, value) in fields(&replace.headers) {
        if name == HOST || head.contains(&name) {
            head.set(name, value);
        }
    }
    for (name, value) in fields(&add.headers) {
        head.set_if_absent(name, value);
    }
    for (name, value) in fields(&append.headers) {
        head.append(name, value);
    }
}

fn pairs(items: &[Str]) -> impl Iterator<Item = (&str, &str)> {
    items
        .iter()
        .map(|item| item.split_once(':').unwrap_or((item, "")))
}

impl Argument {
    fn new(name: &str, value: &str) -> Self {
        let spelling = form_urlencoded::Serializer::new(String::new())
            .append_pair(name, value)
            .finish();
        Self {
            name: name.to_owned(),
            spelling,
        }
    }
}
