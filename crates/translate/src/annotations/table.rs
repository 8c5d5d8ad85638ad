//! The table that each controller's annotations are read by, and that the manual lists them from.

use std::fmt::Write;

use tombolo_api::{Map, ObjectRef};
use tombolo_model::Feature;

use crate::engine::Context;
use crate::fault::Fault;

/// Parts of the names of annotations that authenticate or filter clients, or run configuration that
/// might.
const GUARDS: [&str; 24] = [
    "auth",
    "allowlist",
    "allow-list",
    "whitelist",
    "denylist",
    "deny-list",
    "blacklist",
    "blocklist",
    "cidr",
    "source-range",
    "snippet",
    "middleware",
    "modsecurity",
    "owasp",
    "waf",
    "jwt",
    "oidc",
    "security",
    "passthrough",
    "policies",
    "plugin",
    "skipper-",
    "app-protect",
    "tls.options",
];

/// Ends of the names of annotations that ask for a backend's certificate to be checked.
const VERIFIES_BACKEND: [&str; 3] = ["ssl-verify", "verify-ca-secret", "server-ca"];

/// A row whose name ends so takes any ending.
const ANY_NAME: &str = "NAME";

/// One controller's annotations on one sort of object, which are parsed into a `T`.
pub(crate) struct Table<T: 'static> {
    pub prefix: &'static str,
    /// Whether a name that has no row is this table's to report.
    pub owns: fn(&str) -> bool,
    pub rows: &'static [Row<T>],
}

pub(crate) struct Row<T> {
    /// The key, without the table's prefix.
    pub name: &'static str,
    /// Whether it may restrict access. What it covers then answers 500 while it cannot be honoured.
    pub guards: bool,
    /// What the data plane must have for it.
    pub needs: Option<Feature>,
    /// For the manual, in Markdown.
    pub effect: &'static str,
    pub parse: fn(&mut T, &mut Input<'_, '_>) -> Result<(), ParseError>,
}

/// One annotation of one object.
pub(crate) struct Input<'a, 'w> {
    pub cx: &'a mut Context<'w>,
    pub owner: &'a ObjectRef,
    /// What stands for `NAME` in the row's name.
    pub ending: &'a str,
    /// With no white space around it.
    pub value: &'a str,
    /// The object's other annotations, or the ConfigMap's other keys.
    pub all: &'a Map,
}

pub(crate) enum ParseError {
    /// The message completes a sentence that starts with the key.
    Invalid(Fault),
    /// As if it had no row: its name alone decides whether it may restrict access.
    Unknown,
}

impl<T> Table<T> {
    /// Parses what it can and reports the rest. Returns why requests must fail, if they must.
    pub fn read(
        &self,
        cx: &mut Context<'_>,
        owner: &ObjectRef,
        annotations: &Map,
        parsed: &mut T,
    ) -> Option<Fault> {
        self.read_judging(cx, owner, annotations, parsed, may_restrict)
    }

    /// The same, where `is_guard` tells by its name and value whether one that has no row restricts access.
    pub fn read_judging(
        &self,
        cx: &mut Context<'_>,
        owner: &ObjectRef,
        annotations: &Map,
        parsed: &mut T,
        is_guard: fn(&str, &str) -> bool,
    ) -> Option<Fault> {
        let mut closing = None;
        for (key, value) in annotations {
            let Some(name) = key.strip_prefix(self.prefix) else {
                continue;
            };
            let value = value.trim();
            let outcome = match self
                .rows
                .iter()
                .find_map(|row| Some((row, row.ending(name)?)))
            {
                Some((row, ending)) => {
                    let input = Input {
                        cx,
                        owner,
                        ending,
                        value,
                        all: annotations,
                    };
                    row.apply(parsed, input)
                        .map_err(|error| (error, row.guards))
                }
                None if (self.owns)(name) => Err((ParseError::Unknown, false)),
                None => continue,
            };
            let (fault, guards) = match outcome {
                Ok(()) => continue,
                Err((ParseError::Invalid(fault), guards)) => (fault, guards),
                Err((ParseError::Unknown, _)) => {
                    (unsupported("is not supported"), is_guard(name, value))
                }
            };
            closing = closing.or(report(cx, owner, key, fault, guards));
        }
        closing
    }

    pub fn to_markdown(&self) -> String {
        match self.prefix {
            "" => to_markdown("Annotation", self.rows),
            prefix => to_markdown(&format!("`{prefix}`"), self.rows),
        }
    }
}

/// Reports an annotation that cannot be applied. Returns why requests must fail, if they must.
pub(crate) fn report(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    key: &str,
    fault: Fault,
    guards: bool,
) -> Option<Fault> {
    let field = format_args!("metadata.annotations.{key}");
    if !guards || cx.config.ignored_annotations.iter().any(|it| it == key) {
        cx.warn(
            owner,
            "IgnoredAnnotation",
            field,
            format_args!("{fault}, and has no effect"),
        );
        return None;
    }
    let fault = fault.with_reason(UNSUPPORTED).map_message(|why| {
format!("{why}; it may restrict access, so requests get 500 until it is mended, or another guard is in place and --ignore-annotations names it")
});
    cx.fault(owner, fault.clone().at(field));
    Some(fault.map_message(|why| format!("{key} {why}")))
}

pub(crate) fn to_markdown<T>(heading: &str, rows: &[Row<T>]) -> String {
    let mut text =
        format!("| {heading} | Effect | If it cannot be applied |\n| --- | --- | --- |\n");
    for row in rows {
        let outcome = if row.guards { "500" } else { "Ignored" };
        writeln!(text, "| `{}` | {} | {outcome} |", row.name, row.effect).ok();
    }
    text
}

impl ParseError {
    pub fn into_fault(self) -> Fault {
        match self {
            Self::Invalid(fault) => fault,
            Self::Unknown => unsupported("is not supported"),
        }
    }
}

impl<T> Row<T> {
    fn ending<'n>(&self, name: &'n str) -> Option<&'n str> {
        match self.name.strip_suffix(ANY_NAME) {
            Some(start) => name.strip_prefix(start),
            None => (self.name == name).then_some(""),
        }
    }

    pub fn apply(&self, parsed: &mut T, mut input: Input<'_, '_>) -> Result<(), ParseError> {
        if let Some(feature) = self.needs {
            input
                .cx
                .config
                .data_plane()
                .supports(feature)
                .map_err(invalid)?;
        }
        (self.parse)(parsed, &mut input)
    }
}

pub(crate) const UNSUPPORTED: &str = "UnsupportedAnnotation";

pub(crate) fn invalid(message: impl Into<String>) -> ParseError {
    ParseError::Invalid(unsupported(message))
}

fn unsupported(message: impl Into<String>) -> Fault {
    Fault::new(UNSUPPORTED, message)
}

pub(crate) fn is_off(value: &str) -> bool {
    ["", "false", "none", "off"].contains(&value)
}

pub(crate) fn may_restrict(key: &str, value: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    !is_off(value)
        && (GUARDS.iter().any(|part| name.contains(part))
            || VERIFIES_BACKEND.iter().any(|end| name.ends_with(end)))
}
