//! Patterns and header names, checked once and ready for use.

use std::fmt;
use std::sync::Arc;

use http::HeaderName;
use regex_automata::meta::Regex;
use serde::{Deserialize, Serialize};

use crate::{Groups, PatternError, Str, compile_regex};

/// A regular expression that may match anywhere in a text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Str", into = "Str")]
pub struct Pattern {
    source: Str,
    regex: Arc<Regex>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Str", into = "Str")]
pub struct FieldName(pub HeaderName);

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    pub fn groups<'t>(&self, text: &'t str) -> Option<Groups<'t>> {
        Groups::find(&self.regex, text)
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.regex
            .group_info()
            .all_names()
            .filter_map(|(_, _, name)| name)
    }

    /// Whether it has any group but the whole match.
    pub fn has_groups(&self) -> bool {
        self.regex.captures_len() > 1
    }
}

impl TryFrom<Str> for Pattern {
    type Error = PatternError;

    fn try_from(source: Str) -> Result<Self, PatternError> {
        crate::pattern::check_syntax(&source)?;
        let regex = compile_regex(&format!("(?s:.*?)(?:{source})"), false)?;
        Ok(Self {
            source,
            regex: Arc::new(regex),
        })
    }
}

impl From<Pattern> for Str {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl TryFrom<Str> for FieldName {
    type Error = http::header::InvalidHeaderName;

    fn try_from(name: Str) -> Result<Self, Self::Error> {
        name.parse().map(Self)
    }
}

impl From<FieldName> for Str {
    fn from(name: FieldName) -> Self {
        name.0.as_str().into()
    }
}
