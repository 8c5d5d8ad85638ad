//! The filters of a rule or of a backend, and the phase in which each acts.

use std::rc::Rc;
use std::sync::Arc;

use http::HeaderValue;
use http::header::HOST;
use tombolo_model::matching::PathMatcher;
use tombolo_model::{Filter, PathEdit, Redirect, Rewrite};

use super::cors::Cors;
use super::headers::Edits;
use super::mirror::{Mirror, MirrorBudget};
use super::redirect;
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

/// The filters that a request has reached, which therefore see its response: the rule's and then
/// the backend's. Each has the request's origin, if its CORS filter allows that.
#[derive(Default)]
pub struct ResponseFilters(Vec<(Arc<Filters>, Option<HeaderValue>)>);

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

    /// Notes the filters for the response, and ends the request if one of them answers it.
    pub fn enter(
        self: &Arc<Self>,
        request: &Request,
        matcher: PathMatcher<'_>,
        reached: &mut ResponseFilters,
    ) -> Result<(), Reply> {
        let cors = self.cors.as_deref();
        let origin = cors.and_then(|cors| cors.allowed_origin(&request.head));
        let is_allowed = origin.is_some();
        reached.0.push((self.clone(), origin));
        // A browser follows no redirect of a preflight, so that comes first.
        if let Some(cors) = cors {
            cors.preflight(&request.head, is_allowed)?;
        }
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
    pub fn apply(&mut self, head: &mut ResponseHead) {
        for (filters, origin) in self.0.drain(..) {
            filters.response.apply(head);
            if let Some(cors) = &filters.cors {
                cors.apply(origin, head);
            }
        }
    }
}
