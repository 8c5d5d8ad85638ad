//! Edits of a request's or a response's headers, and what several policies read in them.

use http::header::{ACCEPT, CONTENT_LENGTH};
use http::{HeaderName, HeaderValue, Method};
use tombolo_model::{HeaderEdits, Str};

use crate::message::headers::is_hop_by_hop;
use crate::message::headers::is_spelling_of;
use crate::message::{Head, RequestHead};

#[derive(Default)]
pub(super) struct Edits(Vec<(HeaderName, Edit)>);

enum Edit {
    Remove,
    Set(HeaderValue),
    Add(HeaderValue),
}

impl Edits {
    pub fn extend(&mut self, HeaderEdits { remove, set, add }: &HeaderEdits) {
        let value = |text: &Str| HeaderValue::from_bytes(text.as_bytes()).ok();
        for name in remove {
            self.push(name, Some(Edit::Remove));
        }
        for (name, text) in set {
            self.push(name, value(text).map(Edit::Set));
        }
        for (name, text) in add {
            self.push(name, value(text).map(Edit::Add));
        }
    }

    /// Edits of framing and hop-by-hop headers are left out: they could make a peer misread where a
    /// message ends.
    fn push(&mut self, name: &str, edit: Option<Edit>) {
        if let (Ok(name), Some(edit)) = (name.parse(), edit)
            && !is_hop_by_hop(&name)
            && name != CONTENT_LENGTH
        {
            self.0.push((name, edit));
        }
    }

    pub fn apply<Line>(&self, head: &mut Head<Line>) {
        for (name, edit) in &self.0 {
            match edit {
                Edit::Remove => _ = head.remove(name),
                Edit::Set(value) => head.set(name, value),
                Edit::Add(value) => head.append(name, value),
            }
        }
    }
}

/// It fails for text that would end the header's line.
pub(super) fn value_of(text: &str) -> Option<HeaderValue> {
    HeaderValue::from_bytes(text.as_bytes()).ok()
}

/// Removes these headers, and all that a server could take for them: many read any punctuation as `-`.
pub(super) fn remove_spellings(head: &mut RequestHead, names: &[HeaderName]) {
    if names.is_empty() {
        return;
    }
    head.remove_all(|sent| names.iter().any(|name| is_spelling_of(sent, name.as_str())));
}

/// What follows this scheme in a header. With several, a backend might believe another than we did.
pub(super) fn authorization<'h>(
    head: &'h RequestHead,
    header: impl AsRef<str>,
    scheme: &str,
) -> Option<&'h [u8]> {
    let mut values = head.get_all(header);
    let (start, rest) = values.next()?.split_at_checked(scheme.len())?;
    let is_one = start.eq_ignore_ascii_case(scheme.as_bytes()) && values.next().is_none();
    rest.strip_prefix(b" ")
        .filter(|_| is_one)
        .map(<[u8]>::trim_ascii)
}

/// Whether a person's browser is going to a page, and so can be sent to log in. A script could not follow.
pub(super) fn is_navigation(head: &RequestHead) -> bool {
    // Browsers send this only over HTTPS and to localhost.
    if let Some(mode) = head.get("sec-fetch-mode") {
        return mode == b"navigate";
    }
    let wants_page = head.tokens(ACCEPT).any(|it| it.starts_with(b"text/html"));
    wants_page
        && matches!(head.line.method, Method::GET | Method::HEAD)
        && !head.contains("x-requested-with")
}
