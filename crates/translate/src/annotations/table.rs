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
pub(super) struct Table<T: 'static> {
    pub prefix: &'static str,
    /// Whether a name that has no row is this table's to report.
    pub owns: fn(&str) -> bool,
    pub rows: &'static [Row<T>],
}

pub(super) struct Row<T> {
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
pub(super) struct Input<'a, 'w> {
    pub cx: &'a mut Context<'w>,
    pub owner: &'a ObjectRef,
    /// What stands for `NAME` in the row's name.
    pub ending: &'a str,
    /// With no white space around it.
    pub value: &'a str,
}

pub(super) enum ParseError {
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
                    (unsupported("is not supported"), may_restrict(name, value))
                }
            };
            let field = format_args!("metadata.annotations.{key}");
            if !guards || cx.config.ignored_annotations.contains(key) {
                cx.warn(
                    owner,
                    "IgnoredAnnotation",
                    field,
                    format_args!("{fault}, and has no effect"),
                );
                continue;
            }
            let fault = fault.with_reason(UNSUPPORTED).map_message(|why| {
                format!(
                    "{why}, and may restrict access, so requests get 500; --ignore-annotations serves them without it"
                )
            });
            cx.fault(owner, fault.clone().at(field));
            closing.get_or_insert(fault.map_message(|why| format!("{key} {why}")));
        }
        closing
    }

    pub fn to_markdown(&self) -> String {
        let heading = match self.prefix {
            "" => "Annotation".to_owned(),
            prefix => format!("`{prefix}`"),
        };
        let mut text =
            format!("| {heading} | Effect | If it cannot be applied |\n| --- | --- | --- |\n");
        for row in self.rows {
            let outcome = if row.guards { "500" } else { "Ignored" };
            writeln!(text, "| `{}` | {} | {outcome} |", row.name, row.effect).ok();
        }
        text
    }
}

impl<T> Row<T> {
    fn ending<'n>(&self, name: &'n str) -> Option<&'n str> {
        match self.name.strip_suffix(ANY_NAME) {
            Some(start) => name.strip_prefix(start),
            None => (self.name == name).then_some(""),
        }
    }

    fn apply(&self, parsed: &mut T, mut input: Input<'_, '_>) -> Result<(), ParseError> {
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

pub(super) const UNSUPPORTED: &str = "UnsupportedAnnotation";

pub(super) fn invalid(message: impl Into<String>) -> ParseError {
    ParseError::Invalid(unsupported(message))
}

fn unsupported(message: impl Into<String>) -> Fault {
    Fault::new(UNSUPPORTED, message)
}

fn may_restrict(key: &str, value: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    !["", "false", "none", "off"].contains(&value)
        && (GUARDS.iter().any(|part| name.contains(part))
            || VERIFIES_BACKEND.iter().any(|end| name.ends_with(end)))
}
