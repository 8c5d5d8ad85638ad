//! Reads typed values out of a document, and collects what is wrong with it.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use crate::syntax;

/// How many errors are kept for one object.
const MAX_ERRORS: usize = 20;

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct FieldError {
    /// A path such as `spec.rules[0].matches`.
    pub field: String,
    pub message: String,
}

pub(crate) struct Reader {
    /// Whether to do the checks that an API server does.
    strict: bool,
    errors: Vec<FieldError>,
}

impl FieldError {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self {
            field: field.to_string(),
            message: message.to_string(),
        }
    }
}

impl Reader {
    pub fn strict() -> Self {
        Self {
            strict: true,
            errors: Vec::new(),
        }
    }

    pub fn lenient() -> Self {
        Self {
            strict: false,
            errors: Vec::new(),
        }
    }

    /// Refuses unknown fields from here on, even those of an object that an API server took.
    pub fn be_strict(&mut self) {
        self.strict = true;
    }

    pub fn is_strict(&self) -> bool {
        self.strict
    }

    pub fn has_failed(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn into_errors(self) -> Vec<FieldError> {
        self.errors
    }

    /// Reads the whole body. Its `status` may hold anything.
    pub fn read<T: DeserializeOwned>(&mut self, body: &Value) -> Option<T> {
        let mut on_unknown = |path: Path<'_>| {
            let (Path::Map { key, .. }, true) = (&path, self.strict) else {
                return;
            };
            let field = Field(&path).to_string();
            if field.split('.').next() != Some("status") {
                match super::fields::suggest(key) {
                    Some(known) => {
                        self.fail(field, format!("unknown field; did you mean {known}?"))
                    }
                    None => self.fail(field, "unknown field; remove it, or check its indentation"),
                }
            }
        };
        let result = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
            body,
            &mut on_unknown,
        ));
        result
            .map_err(|error| {
                let field = error.path().to_string();
                let message = without_rust_types(&error.inner().to_string(), &field);
                self.fail(if field == "." { "spec" } else { &field }, message);
            })
            .ok()
    }

    /// Reads `spec`, and where we stand in for an API server, validates it.
    pub fn spec<T: DeserializeOwned>(
        &mut self,
        body: &Value,
        validate: impl FnOnce(&T, &mut Self),
    ) -> Option<T> {
        #[derive(Deserialize)]
        struct Body<T> {
            spec: T,
        }
        let spec = self.read::<Body<T>>(body)?.spec;
        if self.strict {
            validate(&spec, self);
        }
        Some(spec)
    }

    pub fn fail(&mut self, field: impl Display, message: impl Display) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(FieldError::new(field, message));
        }
    }

    pub fn require(&mut self, holds: bool, field: impl Display, message: impl Display) {
        if !holds {
            self.fail(field, message);
        }
    }

    pub fn count(&mut self, count: usize, allowed: RangeInclusive<usize>, field: impl Display) {
        let message = format_args!(
            "must have {} to {} items, not {count}",
            allowed.start(),
            allowed.end()
        );
        self.require(allowed.contains(&count), field, message);
    }

    pub fn length(&mut self, text: &str, allowed: RangeInclusive<usize>, field: impl Display) {
        let length = text.chars().count();
        let message = format_args!(
            "must have {} to {} characters, not {length}",
            allowed.start(),
            allowed.end()
        );
        self.require(allowed.contains(&length), field, message);
    }

    /// Checks the name, and any namespace, of a reference.
    pub fn reference(&mut self, name: &str, namespace: Option<&str>, field: impl Display) {
        self.length(name, 1..=253, format_args!("{field}.name"));
        let is_label = namespace.is_none_or(syntax::is_label);
        self.require(
            is_label,
            format_args!("{field}.namespace"),
            "must be a lower-case DNS label",
        );
    }

    /// Checks the two fields by which a reference says what it refers to.
    pub fn group_and_kind(&mut self, group: &str, kind: &str, field: impl Display) {
        self.require(
            group.is_empty() || syntax::is_subdomain(group),
            format_args!("{field}.group"),
            "must be empty or a lower-case DNS name, with no version",
        );
        self.require(
            kind.starts_with(|first: char| first.is_ascii_alphabetic())
                && syntax::is_label(&kind.to_ascii_lowercase()),
            format_args!("{field}.kind"),
            "must be the name of a kind, such as Service",
        );
    }

    /// Checks the name of a listener, rule or port.
    pub fn section(&mut self, name: Option<&str>, field: impl Display) {
        self.require(
            name.is_none_or(syntax::is_subdomain),
            field,
            "must be lower-case letters, digits, '-' and '.'",
        );
    }

    pub fn header_name(&mut self, name: &str, field: impl Display) {
        self.require(
            syntax::is_token(name) && name.len() <= 256,
            field,
            format_args!("{name:?} is not a valid name"),
        );
    }

    /// Requires that references to one object each name another section of it.
    pub fn distinct_sections<T: Eq + Hash>(
        &mut self,
        references: &[(T, Option<&str>)],
        field: &str,
    ) {
        let wholes: HashSet<_> = references
            .iter()
            .filter(|(_, section)| section.is_none())
            .map(|(to, _)| to)
            .collect();
        let keys = references
            .iter()
            .map(|(to, section)| (to, section.filter(|_| !wholes.contains(to))));
        self.distinct(
            keys,
            field,
            "object, with no sectionName to tell them apart,",
        );
    }

    pub fn range(
        &mut self,
        value: impl Into<i64>,
        allowed: RangeInclusive<i64>,
        field: impl Display,
    ) {
        let value = value.into();
        let message = format_args!(
            "must be from {} to {}, not {value}",
            allowed.start(),
            allowed.end()
        );
        self.require(allowed.contains(&value), field, message);
    }

    pub fn one_of(&mut self, value: &str, allowed: &[&str], field: impl Display) {
        if !allowed.contains(&value) {
            self.fail(
                field,
                format!("must be one of {}, not {value:?}", allowed.join(", ")),
            );
        }
    }

    pub fn hostname(&mut self, name: &str, field: impl Display) {
        let message = format_args!(
            "{name:?} must be a lower-case DNS name with no port, optionally starting with \"*.\""
        );
        self.require(syntax::is_hostname(name), field, message);
    }

    /// Requires that no two items have the same `what`.
    pub fn distinct<T: Eq + Hash>(
        &mut self,
        keys: impl IntoIterator<Item = T>,
        field: impl Display,
        what: &str,
    ) {
        let mut seen = HashSet::new();
        if let Some(at) = keys.into_iter().position(|key| !seen.insert(key)) {
            self.fail(
                format_args!("{field}[{at}]"),
                format_args!("repeats the {what} of an earlier item"),
            );
        }
    }
}

/// serde names what it expected of a number by its Rust type.
fn without_rust_types(message: &str, field: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.to_owned();
    };
    let is_port = field.to_ascii_lowercase().ends_with("port") || field.ends_with("port.number");
    let expected = match expected {
        "u16" | "i32" if is_port => "a port from 1 to 65535",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "i32" => "a whole number from -2147483648 to 2147483647",
        "i64" => "a whole number",
        other => other,
    };
    format!("{found}, expected {expected}")
}

/// Prints a path the way Kubernetes does.
struct Field<'a>(&'a Path<'a>);

impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Path::Root => Ok(()),
            Path::Seq { parent, index } => write!(f, "{}[{index}]", Field(parent)),
            Path::Map {
                parent: Path::Root,
                key,
            } => f.write_str(key),
            Path::Map { parent, key } => write!(f, "{}.{key}", Field(parent)),
            Path::Some { parent }
            | Path::NewtypeStruct { parent }
            | Path::NewtypeVariant { parent } => Field(parent).fmt(f),
        }
    }
}
