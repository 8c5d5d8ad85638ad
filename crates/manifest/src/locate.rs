//! Finds the line that a field stands on. Positions cost nothing until one is asked for.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_saphyr::granit_parser::{Event, Parser};

/// A field with a longer path is found at its parent. Long keys above many fields would otherwise
/// cost their product.
const MAX_PATH_BYTES: usize = 400;
/// A longer line is no help to a reader: JSON can hold a whole file on one.
const MAX_EXCERPT_BYTES: usize = 4096;

/// Where an object stands in its file.
#[derive(Clone, Debug)]
pub struct Source {
    document: Arc<Text>,
    /// The path to the object, where the document is a list.
    prefix: String,
}

#[derive(Debug)]
struct Text {
    text: Arc<str>,
    first_line: usize,
    /// The line of each field, counted from the start of the document.
    fields: OnceLock<HashMap<String, usize>>,
    /// Where each line starts.
    lines: OnceLock<Vec<usize>>,
}

impl Source {
    pub(crate) fn new(text: Arc<str>, first_line: usize) -> Self {
        let document = Text {
            text,
            first_line,
            fields: OnceLock::new(),
            lines: OnceLock::new(),
        };
        Self {
            document: Arc::new(document),
            prefix: String::new(),
        }
    }

    /// Where an object stands that is a field of this one.
    pub fn within(&self, field: &str) -> Self {
        Self {
            document: self.document.clone(),
            prefix: join(&self.prefix, field),
        }
    }

    /// The line of a field such as `spec.rules[0].name`, or else of the nearest field above it.
    pub fn line_of(&self, field: &str) -> usize {
        let fields = self
            .document
            .fields
            .get_or_init(|| index(&self.document.text));
        let full = join(&self.prefix, field);
        let mut path = full.as_str();
        loop {
            match fields.get(path) {
                Some(line) => return self.document.first_line + line - 1,
                None if path.is_empty() => return self.document.first_line,
                None => path = &path[..path.rfind(['.', '[']).unwrap_or(0)],
            }
        }
    }

    /// The text of a line that [`Self::line_of`] gave, unless it is very long.
    pub fn excerpt(&self, line: usize) -> Option<&str> {
        let Text {
            text,
            first_line,
            lines,
            ..
        } = &*self.document;
        let starts = lines.get_or_init(|| {
            [0].into_iter()
                .chain(text.match_indices('\n').map(|(at, _)| at + 1))
                .collect()
        });
        let at = line.checked_sub(*first_line)?;
        let excerpt = &text[*starts.get(at)?..starts.get(at + 1).copied().unwrap_or(text.len())];
        (excerpt.len() <= MAX_EXCERPT_BYTES).then(|| excerpt.trim_end_matches(['\r', '\n']))
    }
}

fn join(parent: &str, child: &str) -> String {
    let dot = if parent.is_empty() || child.is_empty() || child.starts_with('[') {
        ""
    } else {
        "."
    };
    format!("{parent}{dot}{child}")
}

fn index(text: &str) -> HashMap<String, usize> {
    enum Open {
        /// Holds the key whose value comes next.
        Map(Option<String>),
        Sequence(usize),
    }
    let mut lines = HashMap::new();
    let mut stack: Vec<(String, Open)> = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (opens, scalar) = match &event {
            Event::MappingStart { .. } => (Some(Open::Map(None)), ""),
            Event::SequenceStart { .. } => (Some(Open::Sequence(0)), ""),
            Event::Scalar { value, .. } => (None, value.as_ref()),
            Event::Alias { .. } => (None, ""),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                stack.pop();
                continue;
            }
            _ => continue,
        };
        let mut path = match stack.last_mut() {
            None => String::new(),
            Some((parent, Open::Sequence(count))) => {
                *count += 1;
                format!("{parent}[{}]", *count - 1)
            }
            Some((parent, Open::Map(key))) => key
                .take()
                .unwrap_or_else(|| key.insert(join(parent, scalar)).clone()),
        };
        if path.len() <= MAX_PATH_BYTES {
            lines.entry(path.clone()).or_insert(span.start.line());
        } else {
            path.truncate(path.ceil_char_boundary(MAX_PATH_BYTES));
        }
        stack.extend(opens.map(|open| (path, open)));
    }
    lines
}
