//! The annotations that speak to nginx itself: snippets, logs and modules.

use std::sync::Arc;

use tombolo_api::Kind;
use tombolo_model::nginx::Block;

use super::{Annotation, PREFIX, field, sibling};
use crate::annotations::table::{Input, ParseError, UNSUPPORTED, invalid};
use crate::annotations::values::go_boolean;
use crate::nginx::declared::Declared;
use crate::nginx::snippet::{self, Place, Snippet};
use crate::nginx::telemetry;

const FIREWALL: &str = "asks for a firewall, which tombolo is not; put one in front of it";

#[rustfmt::skip]
pub(super) const SNIPPETS: &[Annotation] = &[
    Annotation::guard("configuration-snippet", "A [snippet](#snippets) for the Ingress's paths", |it, input| {
        let snippet = of_ingress(it, input, "configuration-snippet", Place::Location)?;
        it.names.extend(&snippet.names);
        it.snippet = Some(snippet);
        Ok(())
    }),
    Annotation::guard("server-snippet", "One for the host's paths in this namespace", |it, input| {
        it.server_snippet = Some(of_ingress(it, input, "server-snippet", Place::Server)?);
        Ok(())
    }),
    set!(new "enable-access-log", "`false` keeps its requests out of the access log", |it, value| it.block.is_logged = Some(go_boolean(value)?)),
    Annotation::moot("enable-rewrite-log", "None: `tombolo explain` shows a request's way"),
    Annotation::new("enable-opentelemetry", "Whether its requests are [traced](tracing.md#ingress-nginx)", telemetry::enable),
    Annotation::new("opentelemetry-operation-name", "The name of their spans, with the [variables of the log](access-log.md#variables)", telemetry::operation_name),
    set!(new "opentelemetry-trust-incoming-span", "`false` starts a new trace, whatever the client sends", |it, value| it.tracing.trusts_incoming = Some(go_boolean(value)?)),
];

#[rustfmt::skip]
pub(super) const REFUSED: &[Annotation] = &[
    Annotation::plain_guard("enable-modsecurity", "There is no firewall", firewall),
    Annotation::plain_guard("enable-owasp-core-rules", "Likewise", firewall),
    Annotation::plain_guard("modsecurity-snippet", "Likewise", firewall),
    Annotation::moot("modsecurity-transaction-id", "Likewise"),
    Annotation::plain_guard("stream-snippet", "Use `--nginx-tcp-services` or a TCPRoute", |_, _| Err(invalid("is not supported; use a TCPRoute"))),
    Annotation::plain("fastcgi-index", "FastCGI is not supported", |_, _| Err(invalid("is not supported"))),
    Annotation::plain("fastcgi-params-configmap", "Likewise", |_, _| Err(invalid("is not supported"))),
    Annotation::moot("http2-push-preload", "Neither nginx nor browsers push any more"),
];

/// Names that ingress-nginx does not read, for what holds here without them.
pub(super) const DEAD: &[Annotation] = &[
    Annotation::moot("enable-websockets", ""),
    Annotation::moot("websocket-services", ""),
    Annotation::moot("session-cookie-hash", ""),
];

fn firewall(_: &mut Declared, input: &mut Input<'_, '_>) -> Result<(), ParseError> {
    let is_off = |value: &str| matches!(go_boolean(value), Ok(false));
    if is_off(input.value) || sibling(input.all, "enable-modsecurity").is_some_and(is_off) {
        return Ok(());
    }
    Err(invalid(FIREWALL))
}

pub(super) fn require_allowed(
    declared: &Declared,
    input: &Input<'_, '_>,
) -> Result<(), ParseError> {
    match &declared.controller {
        _ if input.owner.kind == Kind::ConfigMap => Ok(()),
        Some(controller) if controller.allows_snippets => Ok(()),
        Some(_) => Err(invalid("needs allow-snippet-annotations in the ConfigMap")),
        None => Err(invalid(
            "is read only on an nginx-like class, with a --nginx-configmap that allows snippets",
        )),
    }
}

/// One that is applied whole or not at all.
pub(crate) fn whole_snippet(text: &str, place: Place) -> Result<Snippet, ParseError> {
    let (snippet, problems) = snippet::read(text, place).map_err(invalid)?;
    match problems.first() {
        Some(problem) => Err(invalid(format!("has in its {}", problem.message))),
        None => Ok(snippet),
    }
}

/// What is not understood closes only the block that it is in.
fn of_ingress(
    declared: &Declared,
    input: &mut Input<'_, '_>,
    name: &str,
    place: Place,
) -> Result<Snippet, ParseError> {
    require_allowed(declared, input)?;
    let key = format!("{PREFIX}{name}");
    let text = input
        .all
        .get(key.as_str())
        .map_or(input.value, |untrimmed| untrimmed);
    if input
        .cx
        .config
        .ignored_annotations
        .iter()
        .any(|it| *it == key)
    {
        return whole_snippet(text, place);
    }
    let (snippet, problems) = snippet::read(text, place).unwrap_or_else(|why| {
        let closed = Snippet {
            block: Arc::new(Block::closed(format!("{key} {why}").into())),
            ..Snippet::default()
        };
        (
            closed,
            vec![snippet::Problem {
                message: why,
                closes: true,
            }],
        )
    });
    for problem in problems {
        if problem.closes {
            let message = format_args!(
                "{}; it may restrict access, so what it covers gets 500",
                problem.message
            );
            input
                .cx
                .error(input.owner, UNSUPPORTED, field(name), message);
        } else {
            input.cx.warn(
                input.owner,
                "IgnoredAnnotation",
                field(name),
                format_args!("{}, and has no effect", problem.message),
            );
        }
    }
    Ok(snippet)
}
