//! The annotations of ingress-nginx, in groups.

use std::sync::Arc;

use tombolo_api::core::ConfigMap;
use tombolo_api::ingress::Ingress;
use tombolo_api::{Kind, Map, ObjectRef, Record, Str, syntax};
use tombolo_model::nginx::FieldName;
use tombolo_model::{DataPlane, Feature, is_structural_header};

use super::table::{self, Input, ParseError, Row, invalid, may_restrict};
use super::values::{expected, go_boolean};
use crate::engine::Context;
use crate::fault::Fault;
use crate::gateway::ingress_class;
use crate::nginx::controller::{self, Controller};
use crate::nginx::declared::Declared;
use crate::nginx::snippet;
use crate::references::{missing, permitted};

/// A row that parses its value into one field.
macro_rules! set {
    ($kind:ident $name:literal, $effect:literal, |$it:ident, $value:ident| $set:expr) => {
        Annotation::$kind($name, $effect, |$it, input| {
            let $value = input.value;
            $set;
            Ok(())
        })
    };
}

mod access;
mod balancing;
mod proxying;
mod risk;
mod routing;
mod snippets;

pub(crate) use risk::Risk;
pub(crate) use snippets::whole_snippet;

pub(crate) const PREFIX: &str = "nginx.ingress.kubernetes.io/";

type Annotation = Row<Declared>;
type Parser = fn(&mut Declared, &mut Input<'_, '_>) -> Result<(), ParseError>;

/// All that are served.
const GROUPS: [(&str, &[Annotation]); 14] = [
    ("External authentication", access::EXTERNAL),
    ("Passwords", access::PASSWORDS),
    ("Client certificates", access::CERTIFICATES),
    ("Sources", access::SOURCES),
    ("Limits", access::LIMITS),
    ("Canaries", balancing::CANARY),
    ("Affinity and balancing", balancing::BALANCING),
    ("CORS", routing::CORS),
    ("Redirects", routing::REDIRECTS),
    ("Paths, hosts and headers", routing::PATHS),
    ("Errors and mirrors", proxying::ERRORS),
    ("Proxying", proxying::PROXYING),
    ("TLS", proxying::TLS),
    ("Snippets and logs", snippets::SNIPPETS),
];

/// Returns what an Ingress asks for, and why its requests must fail if they must.
pub(crate) fn read(
    cx: &mut Context<'_>,
    ingress: &Record<Ingress>,
    class: &ObjectRef,
) -> (Declared, Option<Fault>) {
    let id = &ingress.meta.id;
    let is_nginx_like = ingress_class::is_nginx_like(cx, class);
    let controller = controller::of(cx, class);
    let mut declared = match controller {
        Some(controller) => Declared {
            controller: Some(Arc::clone(controller)),
            ..controller.defaults.clone()
        },
        None => Declared {
            ssl_redirect: is_nginx_like,
            ..Declared::default()
        },
    };
    declared.routes_as_nginx = is_nginx_like && cx.config.data_plane() == DataPlane::Proxy;
    declared.needs_location = declared.routes_as_nginx;

    let mut closing = controller
        .and_then(|it| it.closure.as_ref())
        .map(|why| Fault::new(table::UNSUPPORTED, why.as_str()));
    for (key, value) in &ingress.annotations {
        let value = value.trim();
        let Some(name) = key.strip_prefix(PREFIX).filter(|_| !value.is_empty()) else {
            continue;
        };
        let input = Input {
            cx,
            owner: id,
            ending: "",
            value,
            all: &ingress.annotations,
        };
        if let Err((fault, guards)) = apply(&mut declared, name, input, is_nginx_like) {
            closing = closing.or(table::report(cx, id, key, fault, guards));
        }
    }
    proxying::settle_redirect_edit(cx, id, &mut declared);
    (declared, closing)
}

/// The error says whether the annotation may restrict access.
fn apply(
    declared: &mut Declared,
    name: &str,
    input: Input<'_, '_>,
    is_nginx_like: bool,
) -> Result<(), (Fault, bool)> {
    let value = input.value;
    if let Some(controller) = &declared.controller {
        risk::check(controller, name, value).map_err(|error| (error.into_fault(), true))?;
    }
    let Some(row) = row(name).or_else(|| snippets::REFUSED.iter().find(|row| row.name == name))
    else {
        // There, it never guarded anything either.
        let why = if is_nginx_like {
            "is no annotation of ingress-nginx"
        } else {
            "is not supported"
        };
        let known = GROUPS
            .iter()
            .flat_map(|(_, rows)| *rows)
            .map(|row| row.name);
        let hint = syntax::nearest(name, known)
            .map(|it| format!(" (did you mean {it}?)"))
            .unwrap_or_default();
        return Err((
            invalid(format!("{why}{hint}")).into_fault(),
            !is_nginx_like && may_restrict(name, value),
        ));
    };
    let is_lacking = row
        .needs
        .is_some_and(|it| input.cx.config.data_plane().supports(it).is_err());
    row.apply(declared, input).map_err(|error| {
        (
            error.into_fault(),
            row.guards && !(is_lacking && table::is_off(value)),
        )
    })?;
    declared.needs_location |= row.needs == Some(Feature::NginxAnnotations);
    Ok(())
}

pub(crate) fn row(name: &str) -> Option<&'static Annotation> {
    GROUPS
        .iter()
        .flat_map(|(_, rows)| *rows)
        .chain(snippets::DEAD)
        .find(|row| row.name == name)
}

/// Reports that an annotation which guards cannot be applied. Returns why requests must fail, unless the
/// operator has waived that.
pub(crate) fn refuse(
    cx: &mut Context<'_>,
    ingress: &ObjectRef,
    name: &str,
    fault: Fault,
) -> Option<Fault> {
    table::report(cx, ingress, &format!("{PREFIX}{name}"), fault, true)
}

pub(crate) fn field(name: &str) -> String {
    format!("metadata.annotations.{PREFIX}{name}")
}

pub(crate) fn is_canary(annotations: &Map) -> bool {
    sibling(annotations, "canary").is_some_and(|value| go_boolean(value).is_ok_and(|on| on))
}

/// Those that keep some clients out.
pub(crate) fn restricting(annotations: &Map) -> Map {
    let names = [
        "auth-url",
        "auth-secret",
        "auth-tls-secret",
        "allowlist-source-range",
        "whitelist-source-range",
        "denylist-source-range",
    ];
    let mut kept = annotations.clone();
    kept.retain(|key, value| {
        !value.is_empty()
            && key
                .strip_prefix(PREFIX)
                .is_some_and(|name| names.contains(&name))
    });
    kept
}

fn sibling<'a>(annotations: &'a Map, name: &str) -> Option<&'a str> {
    let value = annotations.get(format!("{PREFIX}{name}").as_str())?.trim();
    Some(value).filter(|it| !it.is_empty())
}

pub(crate) fn header_name(text: &str) -> Result<FieldName, ParseError> {
    Str::from(text)
        .try_into()
        .map_err(|_| invalid(format!("holds {text:?}, which is not the name of a header")))
}

/// The object that a value names, as `NAME` or `NAMESPACE/NAME`.
pub(crate) fn other_object(input: &Input<'_, '_>, kind: Kind) -> Result<ObjectRef, ParseError> {
    let (namespace, name) = input
        .value
        .split_once('/')
        .unwrap_or((&input.owner.namespace, input.value));
    if !syntax::is_label(namespace) || !syntax::is_subdomain(name) {
        return Err(expected("NAME or NAMESPACE/NAME"));
    }
    Ok(ObjectRef::new(kind, namespace, name))
}

/// The same, if the Ingress may use it.
fn permitted_object(
    controller: Option<&Controller>,
    input: &mut Input<'_, '_>,
    kind: Kind,
) -> Result<ObjectRef, ParseError> {
    let id = other_object(input, kind)?;
    if !controller.is_some_and(|it| it.allows_other_namespaces) {
        let granted = if kind == Kind::OpaqueSecret {
            Kind::Secret
        } else {
            kind
        };
        permitted(input.cx, input.owner, granted, Some(&id.namespace), &id.name).map_err(|fault| {
            ParseError::Invalid(fault.map_message(|why| format!("cannot be applied: {why}, or set allow-cross-namespace-resources in the ConfigMap")))
        })?;
    }
    Ok(id)
}

/// The entries of a ConfigMap of headers.
pub(crate) fn header_map<'w>(
    id: ObjectRef,
    input: &mut Input<'_, 'w>,
) -> Result<&'w Map, ParseError> {
    let Some(map) = input.cx.get::<ConfigMap>(&id) else {
        let fault = missing(input.cx, &id, table::UNSUPPORTED);
        return Err(ParseError::Invalid(
            fault.map_message(|why| format!("cannot be applied: {why}")),
        ));
    };
    let is_unfit = |(name, value): &(&Str, &Str)| {
        !syntax::is_token(name)
            || is_structural_header(&name.to_ascii_lowercase())
                && !name.eq_ignore_ascii_case("host")
            || !syntax::is_header_value(value.trim())
    };
    match map
        .left_out
        .as_ref()
        .or(map.data.iter().find(is_unfit).map(|(name, _)| name))
    {
        Some(name) => Err(invalid(format!(
            "names {id}, whose entry {name} is no header that can be set"
        ))),
        None => Ok(&map.data),
    }
}

/// For the manual, in Markdown.
pub(super) fn to_markdown() -> String {
    let aliases = ["whitelist-source-range", "limit-whitelist"];
    let served = GROUPS
        .iter()
        .flat_map(|(_, rows)| *rows)
        .filter(|row| !aliases.contains(&row.name))
        .count();
    let mut text = format!("{served} of its 136 are served.\n");
    for (title, rows) in GROUPS.iter().chain([&("Not served", snippets::REFUSED)]) {
        text += "\n";
        text += &table::to_markdown(title, rows);
    }
    text
}

impl Annotation {
    /// One that every data plane has.
    const fn plain(name: &'static str, effect: &'static str, parse: Parser) -> Self {
        Self {
            name,
            guards: false,
            needs: None,
            effect,
            parse,
        }
    }

    const fn new(name: &'static str, effect: &'static str, parse: Parser) -> Self {
        Self {
            needs: Some(Feature::NginxAnnotations),
            ..Self::plain(name, effect, parse)
        }
    }

    const fn guard(name: &'static str, effect: &'static str, parse: Parser) -> Self {
        Self {
            guards: true,
            ..Self::new(name, effect, parse)
        }
    }

    const fn plain_guard(name: &'static str, effect: &'static str, parse: Parser) -> Self {
        Self {
            guards: true,
            ..Self::plain(name, effect, parse)
        }
    }

    const fn of_backend(name: &'static str, effect: &'static str, parse: Parser) -> Self {
        Self {
            needs: Some(Feature::BackendSettingsOnRoute),
            ..Self::plain(name, effect, parse)
        }
    }

    /// One that has no meaning here.
    const fn moot(name: &'static str, why: &'static str) -> Self {
        Self::plain(name, why, |_, _| Ok(()))
    }
}

impl Declared {
    fn template(&mut self, value: &str) -> Result<tombolo_model::nginx::Template, ParseError> {
        if !syntax::is_header_value(value) {
            return Err(invalid("has a control character"));
        }
        self.names.template(value).map_err(invalid)
    }

    fn set_backend_header(&mut self, name: &str, value: &str) -> Result<(), ParseError> {
        let header = snippet::backend_header(&mut self.names, name, value).map_err(invalid)?;
        self.block.backend_headers.extend(header);
        Ok(())
    }
}
