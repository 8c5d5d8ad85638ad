//! What the annotations and the ConfigMap say of the access log and of tracing.

use std::sync::Arc;

use tombolo_model::log_format::{self, Escape, LogFormat, Part};

use super::declared::Declared;
use crate::annotations::nginx::field;
use crate::annotations::table::{Input, ParseError, invalid};
use crate::annotations::values::{expected, go_boolean};

const DEFAULT_PORT: &str = "4317";
const DEFAULT_RATIO: f64 = 0.01;
/// Each variable of a span's name can copy a header of every request that is recorded.
const MAX_NAME_VARIABLES: usize = 16;
const MAX_NAME_BYTES: usize = 256;

pub(crate) fn enable(declared: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let is_enabled = go_boolean(input.value)?;
    if is_enabled && input.cx.config.collector.is_none() {
        return Err(invalid("needs a collector, which --otlp-endpoint names"));
    }
    declared.tracing.is_enabled = Some(is_enabled);
    Ok(())
}

pub(crate) fn operation_name(
    declared: &mut Declared,
    input: &mut Input<'_, '_>,
) -> Result<(), ParseError> {
    let key = "opentelemetry-operation-name";
    if input.value.len() > MAX_NAME_BYTES {
        return Err(invalid(format!("may have at most {MAX_NAME_BYTES} bytes")));
    }
    let (name, _) = LogFormat::parse(input.value, Escape::Text);
    let variables = name
        .parts()
        .iter()
        .filter(|it| matches!(it, Part::Field(_)));
    if variables.count() > MAX_NAME_VARIABLES {
        return Err(invalid(format!(
            "may have at most {MAX_NAME_VARIABLES} variables"
        )));
    }
    declared.tracing.operation_name = Some(format(input, key, input.value, Escape::Text));
    Ok(())
}

/// Reads `log-format-upstream` and `log-format-escape-json` together, whichever `input` is.
pub(super) fn log_format(input: &mut Input<'_, '_>) -> Arc<LogFormat> {
    const KEY: &str = "log-format-upstream";
    let escape = match sibling(input, "log-format-escape-json").map(go_boolean) {
        Some(Ok(true)) => Escape::Json,
        _ => Escape::Text,
    };
    let text = sibling(input, KEY).unwrap_or(log_format::INGRESS_NGINX);
    format(input, KEY, text, escape)
}

/// A variable that cannot be logged is reported, and the rest of the format holds.
fn format(input: &mut Input<'_, '_>, key: &str, text: &str, escape: Escape) -> Arc<LogFormat> {
    let (format, errors) = LogFormat::parse(text, escape);
    let (reason, field) = match input.owner.kind {
        tombolo_api::Kind::ConfigMap => ("IgnoredKey", format!("data.{key}")),
        _ => ("IgnoredAnnotation", field(key)),
    };
    for error in errors {
        let message = format_args!("{error}; it is left empty until you remove it");
        input.cx.warn(input.owner, reason, &field, message);
    }
    Arc::new(format)
}

/// The collector is a matter of the process, so the ConfigMap can only agree with the flag.
pub(super) fn check_collector(input: &Input<'_, '_>) -> Result<(), ParseError> {
    let Some(host) = sibling(input, "otlp-collector-host") else {
        return Ok(());
    };
    let ours = input.cx.config.collector.as_ref().and_then(|it| it.host());
    if ours == Some(host) {
        return Ok(());
    }
    let port = sibling(input, "otlp-collector-port").unwrap_or(DEFAULT_PORT);
    Err(invalid(format!(
        "is a matter of the process; use --otlp-endpoint=http://{host}:{port} --otlp-protocol=grpc"
    )))
}

/// The share of traces that `otel-sampler` records.
pub(super) fn sampler(input: &Input<'_, '_>) -> Result<f64, ParseError> {
    match input.value {
        "AlwaysOn" => Ok(1.0),
        "AlwaysOff" => Ok(0.0),
        "TraceIdRatioBased" => {
            let given = sibling(input, "otel-sampler-ratio").and_then(|it| ratio(it).ok());
            Ok(given.unwrap_or(DEFAULT_RATIO))
        }
        _ => Err(expected("AlwaysOn, AlwaysOff or TraceIdRatioBased")),
    }
}

pub(super) fn ratio(value: &str) -> Result<f64, ParseError> {
    let ratio = value.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    ratio.ok_or_else(|| expected("a number from 0 to 1"))
}

fn sibling<'a>(input: &Input<'a, '_>, key: &str) -> Option<&'a str> {
    let value = input.all.get(key)?.trim();
    (!value.is_empty()).then_some(value)
}
