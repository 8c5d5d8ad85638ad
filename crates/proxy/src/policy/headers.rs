//! Edits of a request's or a response's headers.

use http::header::CONTENT_LENGTH;
use http::{HeaderName, HeaderValue};
use tombolo_model::{HeaderEdits, Str};

use crate::message::Head;
use crate::message::headers::is_hop_by_hop;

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
                Edit::Set(value) => head.set(name.clone(), value.clone()),
                Edit::Add(value) => head.append(name.clone(), value.clone()),
            }
        }
    }
}
