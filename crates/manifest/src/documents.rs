//! Splits a stream into documents and parses each.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::budget::BudgetBreach;

use crate::{Error, Source};

/// The size of the largest document. A `List` is one document.
const MAX_DOCUMENT_BYTES: usize = 128 * 1024 * 1024;
/// The deepest nesting of a YAML document.
const MAX_DEPTH: usize = 64;
/// The JSON parser's own limit.
const MAX_JSON_DEPTH: usize = 127;
/// How many nodes the aliases of one document may expand to.
const MAX_ALIAS_NODES: usize = 100_000;
/// How much text they may add to it.
const MAX_ALIAS_BYTES: usize = 8 * 1024 * 1024;

/// One Kubernetes object, not yet decoded.
#[derive(Debug)]
pub struct Document {
    pub value: Value,
    pub source: Source,
}

/// Calls `visit` with each document of a YAML or JSON stream, and with each item of a list in place
/// of the list.
///
/// The stream is UTF-8, or UTF-16 with a byte order mark. `path` only names it in errors.
pub fn documents(
    path: &Path,
    input: impl Read,
    mut visit: impl FnMut(Document) -> Result<(), Error>,
) -> Result<(), Error> {
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let mut input = BufReader::with_capacity(64 * 1024, decoder);
    let mut text = String::new();
    let mut line = String::new();
    let mut first_line = 1;
    let mut number = 0;
    loop {
        line.clear();
        number += 1;
        let room = (MAX_DOCUMENT_BYTES + 1 - text.len()) as u64;
        let length = input
            .by_ref()
            .take(room)
            .read_line(&mut line)
            .map_err(|error| match error.kind() {
                ErrorKind::InvalidData => Error::new(
                    path,
                    Some(number),
                    "this is not UTF-8 text; save the file as UTF-8",
                ),
                _ => Error::new(path, None, error),
            })?;
        if line.contains('\0') {
            return Err(Error::new(
                path,
                Some(number),
                "this is binary, or UTF-16 with no byte order mark; save it as UTF-8",
            ));
        }
        if line.trim_end().contains('\r') {
            return Err(Error::new(
                path,
                Some(number),
                "lines end in a lone carriage return; save the file with LF or CRLF",
            ));
        }
        if text.len() + length > MAX_DOCUMENT_BYTES {
            let cause = format!(
                "this document is larger than {} MiB; split it with `---`",
                MAX_DOCUMENT_BYTES >> 20
            );
            return Err(Error::new(path, Some(first_line), cause));
        }
        // Files that were joined end to end may each bring a byte order mark.
        let line = line.trim_start_matches('\u{feff}');
        let after_marker = after_marker(line);
        if length == 0 || after_marker.is_some() {
            parse(path, &text, first_line, &mut visit)?;
            text.clear();
            first_line = number;
        }
        if length == 0 {
            return Ok(());
        }
        text.push_str(after_marker.unwrap_or(line));
    }
}

/// What follows `---` or `...`. YAML lets neither start a line inside a document, not even in a
/// quoted string.
fn after_marker(line: &str) -> Option<&str> {
    let rest = line
        .strip_prefix("---")
        .or_else(|| line.strip_prefix("..."))?;
    rest.chars()
        .next()
        .is_none_or(char::is_whitespace)
        .then_some(rest)
}

fn parse(
    path: &Path,
    text: &str,
    first_line: usize,
    visit: &mut impl FnMut(Document) -> Result<(), Error>,
) -> Result<(), Error> {
    let Some(content) = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with(['#', '%']))
    else {
        return Ok(());
    };
    let mut emit = |value: Value, text: &str, first_line: usize| {
        flatten(value, Source::new(Arc::from(text), first_line), visit)
    };
    let at = |line: usize| Some(first_line + line.saturating_sub(1));

    // JSON is YAML too, but may be several values in a row, as `jq` prints them. It also parses
    // much faster this way.
    if content.starts_with(['{', '['])
        && let Ok(values) = serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect::<Result<Vec<&RawValue>, _>>()
    {
        let mut line = first_line;
        let mut counted = 0;
        for raw in values {
            let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..start].matches('\n').count();
            counted = start;
            let value = serde_json::from_str(raw.get()).map_err(|error| {
                let cause = if is_too_deep(&error) {
                    too_deep(MAX_JSON_DEPTH)
                } else {
                    error.to_string()
                };
                Error::new(path, Some(line), cause)
            })?;
            emit(value, raw.get(), line)?;
        }
        return Ok(());
    }
    match serde_saphyr::from_str_with_options(text, yaml_options(text.len())) {
        Ok(value) => emit(value, text, first_line),
        Err(error) => {
            let line = error
                .location()
                .map_or(1, |location| location.line() as usize);
            let hint = if text.contains("{{") {
                "; if this is a template, render it first"
            } else {
                ""
            };
            Err(Error::new(
                path,
                at(line),
                format!("invalid YAML: {}{hint}", describe(&error)),
            ))
        }
    }
}

fn describe(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::{AliasReplayLimitExceeded, Budget};
    match error.original_error() {
        Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => too_deep(MAX_DEPTH),
        other if is_too_deep(other) => too_deep(MAX_DEPTH),
        Budget {
            breach: BudgetBreach::ScalarBytes { .. },
            ..
        }
        | AliasReplayLimitExceeded { .. } => format!(
            "its aliases expand to more than {MAX_ALIAS_NODES} nodes or {} MiB; use fewer, or split it with `---`",
            MAX_ALIAS_BYTES >> 20
        ),
        _ => {
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            // The parser's own position counts from the start of the document, not of the file.
            cause
                .split(" at line ")
                .next()
                .unwrap_or_default()
                .to_owned()
        }
    }
}

/// Both parsers tell this only in words.
fn is_too_deep(error: &impl ToString) -> bool {
    error.to_string().contains("recursion limit exceeded")
}

fn too_deep(limit: usize) -> String {
    format!("this document nests more than {limit} levels deep")
}

fn yaml_options(length: usize) -> serde_saphyr::Options {
    // An excerpt could quote a Secret. Octal numbers and booleans read as they do for kubectl.
    let mut options = serde_saphyr::options! { with_snippet: false, legacy_octal_numbers: true, emit_comments: false };
    options.alias_limits.max_total_replayed_events = MAX_ALIAS_NODES;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = MAX_DEPTH;
        budget.max_events = MAX_DOCUMENT_BYTES;
        budget.max_nodes = MAX_DOCUMENT_BYTES;
        // An escape of two bytes can stand for three.
        budget.max_total_scalar_bytes = length * 3 / 2 + MAX_ALIAS_BYTES;
        // What aliases expand to is bounded, so their number need not be.
        budget.enforce_alias_anchor_ratio = false;
        (budget.max_aliases, budget.max_merge_keys) = (MAX_DOCUMENT_BYTES, MAX_DOCUMENT_BYTES);
    }
    options
}

fn flatten(
    mut value: Value,
    source: Source,
    visit: &mut impl FnMut(Document) -> Result<(), Error>,
) -> Result<(), Error> {
    let item_kind = value["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let (items, field) = match &mut value {
        Value::Array(items) => (std::mem::take(items), ""),
        Value::Object(list)
            if item_kind.is_some() && list.get("items").is_some_and(Value::is_array) =>
        {
            (
                list["items"]
                    .as_array_mut()
                    .map(std::mem::take)
                    .unwrap_or_default(),
                "items",
            )
        }
        _ => return visit(Document { value, source }),
    };
    for (at, mut item) in items.into_iter().enumerate() {
        // The API server leaves the kind out of the items of a typed list.
        if let (Some(item), Some(kind)) = (
            item.as_object_mut(),
            item_kind.as_deref().filter(|kind| !kind.is_empty()),
        ) {
            item.entry("kind").or_insert_with(|| kind.into());
            item.entry("apiVersion")
                .or_insert_with(|| value["apiVersion"].clone());
        }
        flatten(item, source.within(&format!("{field}[{at}]")), visit)?;
    }
    Ok(())
}
