//! The filters of a rule or of a backend, ready to apply.

use std::sync::Arc;

use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue};
use tombolo_model::{Filter, HeaderEdits, PathEdit, Redirect, Str};

use super::cors::Cors;
use super::headers::is_hop_by_hop;
use super::mirror::Mirror;
use crate::upstream::Upstreams;

#[derive(Default)]
pub struct Filters {
    pub(super) request: Edits,
    pub(super) response: Edits,
    pub(super) redirect: Option<Redirect>,
    pub(super) host: Option<HeaderValue>,
    pub(super) path: Option<PathEdit>,
    pub(super) mirrors: Vec<Mirror>,
    pub(super) cors: Option<Box<Cors>>,
}

#[derive(Default)]
pub(super) struct Edits(Vec<(HeaderName, Edit)>);

enum Edit {
    Remove,
    Set(HeaderValue),
    Add(HeaderValue),
}

impl Filters {
    pub fn new(filters: &[Filter], upstreams: &mut Upstreams) -> Option<Arc<Self>> {
        let mut all = Self::default();
        for filter in filters {
            match filter {
                Filter::RequestHeaders(edits) => all.request.extend(edits),
                Filter::ResponseHeaders(edits) => all.response.extend(edits),
                Filter::Redirect(redirect) => all.redirect = Some(redirect.clone()),
                Filter::Rewrite(rewrite) => {
                    all.host = rewrite
                        .hostname
                        .as_ref()
                        .and_then(|name| name.parse().ok())
                        .or(all.host);
                    all.path = rewrite.path.clone().or(all.path);
                }
                Filter::Mirror(mirror) => all.mirrors.push(Mirror::new(mirror, upstreams)),
                Filter::Cors(cors) => all.cors = Some(Box::new(Cors::new(cors))),
            }
        }
        (!filters.is_empty()).then(|| Arc::new(all))
    }
}

impl Edits {
    /// Edits of framing and hop-by-hop headers are left out: they could make a peer misread where a
    /// message ends.
    fn extend(&mut self, edits: &HeaderEdits) {
        let value = |value: &Str| HeaderValue::from_bytes(value.as_bytes()).ok();
        let remove = edits.remove.iter().map(|name| (name, Some(Edit::Remove)));
        let set = edits
            .set
            .iter()
            .map(|(name, text)| (name, value(text).map(Edit::Set)));
        let add = edits
            .add
            .iter()
            .map(|(name, text)| (name, value(text).map(Edit::Add)));
        let all = remove
            .chain(set)
            .chain(add)
            .filter_map(|(name, edit)| Some((name.parse().ok()?, edit?)));
        self.0
            .extend(all.filter(|(name, _)| !is_hop_by_hop(name) && name != CONTENT_LENGTH));
    }

    pub fn apply(&self, headers: &mut HeaderMap) {
        for (name, edit) in &self.0 {
            match edit {
                Edit::Remove => drop(headers.remove(name)),
                Edit::Set(value) => drop(headers.insert(name, value.clone())),
                Edit::Add(value) => drop(headers.append(name, value.clone())),
            }
        }
    }
}
