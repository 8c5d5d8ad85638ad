//! The directives that edit a request or its response.

use tombolo_api::{Str, syntax};
use tombolo_model::nginx::{
    AddedHeader, Block, Expires, FieldName, Replacement, SetHeader, Sought, Template,
};
use tombolo_model::{PatternBudget, is_structural_header};

use super::{Reader, Refusal};
use crate::annotations::nginx_time;
use crate::nginx::variables::Names;

const UNKNOWN: &str = "is not supported, or has the wrong arguments";

/// The arguments of a `more_*` directive.
#[derive(Default)]
struct More<'a> {
    headers: Vec<(&'a str, &'a str)>,
    statuses: Vec<u16>,
    types: Vec<Str>,
}

impl Reader {
    pub(super) fn edit(
        &mut self,
        block: &mut Block,
        directive: &str,
        arguments: &[&str],
    ) -> Result<(), Refusal> {
        let names = &mut self.snippet.names;
        let budget = &mut self.budget;
        match (directive, arguments) {
            ("proxy_set_header" | "grpc_set_header", [name, value]) => block
                .backend_headers
                .extend(backend_header(names, name, value)?),
            ("more_set_input_headers" | "more_clear_input_headers", _) => {
                let more = more(directive, arguments)?;
                if !more.types.is_empty() || !more.statuses.is_empty() {
                    return Err("is supported only with no options".into());
                }
                for (name, value) in more.headers {
                    block
                        .input_headers
                        .extend(backend_header(names, name, value)?);
                }
            }
            ("more_set_headers" | "more_clear_headers", _) => {
                let More {
                    headers,
                    statuses,
                    types,
                } = more(directive, arguments)?;
                for (name, value) in headers {
                    let is_many = name.ends_with('*') && value.is_empty();
                    if is_many || response_name(name)?.is_some() {
                        block.set_headers.push(SetHeader {
                            name: name.to_ascii_lowercase().into(),
                            value: header_value(names, value)?,
                            statuses: statuses.clone(),
                            types: types.clone(),
                        });
                    }
                }
            }
            ("add_header", [name, value, always @ ..]) if matches!(always, [] | ["always"]) => {
                let value = header_value(names, value)?;
                let is_always = !always.is_empty();
                block
                    .added_headers
                    .extend(response_name(name)?.map(|name| AddedHeader {
                        name,
                        value,
                        is_always,
                    }));
            }
            ("proxy_hide_header" | "grpc_hide_header", [name]) => {
                block.hidden_headers.extend(response_name(name)?)
            }
            ("expires", [time]) => block.expires = Some(expires(time)?),
            ("default_type", [kind]) if syntax::is_header_value(kind) => {
                block.content_type = Some((*kind).into())
            }
            (
                "proxy_redirect" | "proxy_cookie_path" | "proxy_cookie_domain",
                ["off" | "default"],
            ) => {}
            ("proxy_redirect", [from, to]) => block
                .redirect_edits
                .push(replacement(names, budget, from, to)?),
            ("proxy_cookie_path", [from, to]) => block
                .cookie_paths
                .push(replacement(names, budget, from, to)?),
            ("proxy_cookie_domain", [from, to]) => block
                .cookie_domains
                .push(replacement(names, budget, from, to)?),
            ("sub_filter", [from, to]) if !from.is_empty() => block
                .substitutions
                .pairs
                .push((names.template(from)?, names.template(to)?)),
            ("sub_filter_once", [once @ ("on" | "off")]) => {
                block.substitutions.are_repeated = Some(*once == "off")
            }
            ("sub_filter_types", types) => block
                .substitutions
                .types
                .extend(types.iter().map(|it| it.to_ascii_lowercase().into())),
            _ => return Err(UNKNOWN.into()),
        }
        Ok(())
    }
}

/// Returns nothing for a header of one connection or its framing, which the proxy makes itself.
pub(crate) fn backend_header(
    names: &mut Names,
    name: &str,
    value: &str,
) -> Result<Option<(FieldName, Template)>, String> {
    let name = field_name(name)?;
    if name.0 != "host" && is_structural_header(name.0.as_str()) {
        return Ok(None);
    }
    Ok(Some((name, header_value(names, value)?)))
}

/// `from` is a pattern if it starts with `~`, or with `~*` to ignore case.
pub(crate) fn replacement(
    names: &mut Names,
    budget: &mut PatternBudget,
    from: &str,
    to: &str,
) -> Result<Replacement, String> {
    let from = match (from.strip_prefix("~*"), from.strip_prefix('~')) {
        (Some(pattern), _) => Sought::Pattern(names.pattern(&format!("(?i){pattern}"), budget)?),
        (None, Some(pattern)) => Sought::Pattern(names.pattern(pattern, budget)?),
        (None, None) => Sought::Text(names.template(from)?),
    };
    Ok(Replacement {
        from,
        to: header_value(names, to)?,
    })
}

fn field_name(name: &str) -> Result<FieldName, String> {
    let name = Str::from(name.trim_end_matches(':'));
    name.try_into()
        .map_err(|_| "has a name that no header can have".to_owned())
}

fn response_name(name: &str) -> Result<Option<FieldName>, String> {
    let name = field_name(name)?;
    Ok((!is_structural_header(name.0.as_str())).then_some(name))
}

/// A long value is often written over several lines.
fn header_value(names: &mut Names, value: &str) -> Result<Template, String> {
    let value = value.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    if !syntax::is_header_value(&value) {
        return Err("has a control character in a header's value".to_owned());
    }
    names.template(value.trim())
}

fn more<'a>(directive: &str, arguments: &[&'a str]) -> Result<More<'a>, Refusal> {
    let mut more = More::default();
    let mut words = arguments.iter().copied();
    while let Some(word) = words.next() {
        match word {
            "-s" => {
                let statuses = words
                    .next()
                    .ok_or(UNKNOWN)?
                    .split_whitespace()
                    .map(str::parse);
                more.statuses = statuses
                    .collect::<Result<_, _>>()
                    .map_err(|_| "needs statuses after -s")?;
            }
            "-t" => {
                more.types = words
                    .next()
                    .ok_or(UNKNOWN)?
                    .split_whitespace()
                    .map(Str::from)
                    .collect()
            }
            _ if word.starts_with('-') => return Err("has an option that is not supported".into()),
            _ if directive.starts_with("more_clear") => {
                more.headers.push((word.trim_end_matches(':'), ""))
            }
            _ => {
                let (name, value) = word.split_once(':').unwrap_or((word, ""));
                more.headers.push((name.trim(), value.trim()));
            }
        }
    }
    Ok(more)
}

fn expires(time: &str) -> Result<Expires, Refusal> {
    let seconds = |text: &str| {
        nginx_time(text)
            .and_then(|it| i64::try_from(it.as_secs()).ok())
            .ok_or("needs a time such as 1h, or off, epoch or max")
    };
    Ok(match time {
        "off" => Expires::Off,
        "epoch" => Expires::Epoch,
        "max" => Expires::Max,
        _ if let Some(past) = time.strip_prefix('-') => Expires::Seconds(-seconds(past)?),
        _ => Expires::Seconds(seconds(time.trim_start_matches('+'))?),
    })
}
