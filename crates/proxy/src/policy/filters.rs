//! The filters of a rule or of a backend, and the phase in which each acts.

use std::rc::Rc;
use std::sync::Arc;

use http::header::HOST;
use http::{HeaderName, HeaderValue};
use tombolo_model::kong::Plugin;
use tombolo_model::matching::PathMatcher;
use tombolo_model::{Filter, PathEdit, Redirect, Rewrite};

use super::cors::Cors;
use super::headers::Edits;
use super::mirror::{Mirror, MirrorBudget};
use super::{kong, redirect};
use crate::message::{Reply, Request, RequestHead, ResponseHead};
use crate::upstream::{BackendOptions, Caller, Upstreams};

#[derive(Default)]
pub struct Filters {
    request: Edits,
    response: Edits,
    redirect: Option<Redirect>,
    host: Option<HeaderValue>,
    pub path: Option<PathEdit>,
    mirrors: Vec<Mirror>,
    cors: Option<Box<Cors>>,
}

/// What is to be done to a request's response, in order.
#[derive(Default)]
pub struct ResponseFilters(Vec<ResponseFilter>);

enum ResponseFilter {
    /// Filters that the request has reached, with its origin if their CORS filter allows that.
    Filters(Arc<Filters>, Option<HeaderValue>),
    /// With no value, the header is removed.
    Set(HeaderName, Option<HeaderValue>),
    Append(HeaderName, HeaderValue),
    Transformer(Arc<Plugin>),
}

impl Filters {
    /// Returns nothing for an empty list.
    pub fn new(filters: &[Filter], upstreams: &mut Upstreams) -> Option<Arc<Self>> {
        if filters.is_empty() {
            return None;
        }
        let mut all = Self::default();
        for filter in filters {
            match filter {
                Filter::RequestHeaders(edits) => all.request.extend(edits),
                Filter::ResponseHeaders(edits) => all.response.extend(edits),
                Filter::Redirect(redirect) => all.redirect = Some(redirect.clone()),
                Filter::Rewrite(Rewrite { hostname, path }) => {
                    all.host = hostname
                        .as_ref()
                        .and_then(|name| name.parse().ok())
                        .or(all.host);
                    all.path = path.clone().or(all.path);
                }
                Filter::Mirror(mirror) => all.mirrors.push(Mirror::new(mirror, upstreams)),
                Filter::Cors(cors) => all.cors = Some(Box::new(Cors::new(cors))),
            }
        }
        Some(Arc::new(all))
    }

    /// Notes the filters for the response, and answers a preflight. A browser follows no redirect of
    /// one, so this comes before [`Self::redirect`].
    pub fn enter(
        self: &Arc<Self>,
        request: &Request,
        reached: &mut ResponseFilters,
    ) -> Result<(), Reply> {
        let cors = self.cors.as_deref();
        let origin = cors.and_then(|cors| cors.allowed_origin(&request.head));
        let is_allowed = origin.is_some();
        reached
            .0
            .push(ResponseFilter::Filters(self.clone(), origin));
        cors.map_or(Ok(()), |cors| cors.preflight(&request.head, is_allowed))
    }

    pub fn redirect(&self, request: &Request, matcher: PathMatcher<'_>) -> Result<(), Reply> {
        match &self.redirect {
            Some(redirect) => Err(redirect::reply(redirect, request, matcher)),
            None => Ok(()),
        }
    }

    pub fn edit_request(&self, head: &mut RequestHead) {
        if let Some(host) = &self.host {
            head.set(HOST, host.clone());
        }
        self.request.apply(head);
    }

    pub fn start_mirrors(
        &self,
        request: &mut Request,
        options: &BackendOptions,
        caller: &Rc<Caller>,
        budget: &Rc<MirrorBudget>,
    ) {
        for mirror in &self.mirrors {
            mirror.start(request, options, caller, budget);
        }
    }
}

impl ResponseFilters {
    pub(super) fn set(&mut self, name: HeaderName, value: Option<HeaderValue>) {
        self.0.push(ResponseFilter::Set(name, value));
    }

    pub fn remove(&mut self, name: HeaderName) {
        self.set(name, None);
    }

    pub(super) fn append(&mut self, name: HeaderName, value: HeaderValue) {
        self.0.push(ResponseFilter::Append(name, value));
    }

    pub(super) fn transform(&mut self, plugin: Arc<Plugin>) {
        self.0.push(ResponseFilter::Transformer(plugin));
    }

    pub fn apply(&mut self, head: &mut ResponseHead) {
        if self.0.is_empty() {
            return;
        }
        for filter in self.0.drain(..) {
            match filter {
                ResponseFilter::Filters(filters, origin) => {
                    filters.response.apply(head);
                    if let Some(cors) = &filters.cors {
                        cors.apply(origin, head);
                    }
                }
                ResponseFilter::Set(name, Some(value)) => head.set(name, value),
                ResponseFilter::Set(name, None) => _ = head.remove(name),
                ResponseFilter::Append(name, value) => head.append(name, value),
                ResponseFilter::Transformer(plugin) => kong::transform_response(&plugin, head),
            }
        }
    }
}
