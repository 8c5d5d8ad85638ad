//! `default-backend` and `custom-http-errors`: the Service that answers in another's place.

use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use tombolo_model::nginx::Variable;

use super::remote::copy_of_head;
use super::variables::Scope;
use super::{Location, State, forwarding};
use crate::message::{ProxyError, Reason, Request, ResponseHead, headers};
use crate::upstream::{Caller, Download, Subrequest, UpstreamState};

const TIMEOUT: Duration = Duration::from_secs(10);

impl Location {
    pub fn stand_in(&self) -> Option<&UpstreamState> {
        self.settings
            .stand_in
            .as_deref()
            .filter(|it| it.has_endpoints())
    }

    /// Tells the stand-in why it gets the request.
    pub fn brief_stand_in(&self, request: &mut Request, state: &State) {
        let mut edits = self.describe(StatusCode::SERVICE_UNAVAILABLE, request, state);
        // It gets the request's own path.
        edits.retain(|(name, _)| name != "x-original-uri");
        forwarding::apply(&mut request.head, edits);
    }

    pub fn replaces(&self, status: StatusCode, is_backends: bool) -> bool {
        let errors = &self.settings().errors;
        errors.statuses.contains(&status.as_u16()) && !(is_backends && errors.spare_backends)
    }

    /// The response that takes the place of one with this status.
    pub async fn fetch_error(
        &self,
        status: StatusCode,
        request: &Request,
        state: &State,
        caller: &Caller,
    ) -> Result<(ResponseHead, Download), ProxyError> {
        let upstream = self.settings.errors.as_ref();
        let upstream = upstream
            .ok_or_else(|| Reason::NoRoute.with("custom-http-errors has no default backend"))?;
        let mut head = copy_of_head(Scope::new(self, request, state));
        head.line.target = match state.args.as_str() {
            "" => Default::default(),
            args => format!("/?{args}").try_into().unwrap_or_default(),
        };
        if head.line.method != Method::HEAD {
            head.line.method = Method::GET;
        }
        let mut edits = self.describe(status, request, state);
        let host = self.forwarded_host(&head);
        edits.push((HOST, host.or_else(|| request.facts.authority.clone())));
        forwarding::name_client(self, &request.facts, &mut head);
        forwarding::apply(&mut head, edits);
        let call = Subrequest::new(upstream, head, Bytes::new());
        let sent = tokio::time::timeout(TIMEOUT, call.send(caller)).await;
        let (mut head, body) = sent.map_err(|_| Reason::BackendTimeout)??;
        headers::clean_response(&mut head);
        Ok((head, body))
    }

    fn describe(
        &self,
        status: StatusCode,
        request: &Request,
        state: &State,
    ) -> Vec<(HeaderName, Option<HeaderValue>)> {
        let scope = Scope::new(self, request, state);
        let of = |variable: Variable| {
            HeaderValue::from_bytes(&scope.value(&variable))
                .ok()
                .filter(|it| !it.is_empty())
        };
        let headers = [
            ("x-code", Some(status.as_u16().into())),
            ("x-format", of(Variable::Header("accept".into()))),
            ("x-original-uri", of(Variable::RequestUri)),
            ("x-namespace", of(Variable::Namespace)),
            ("x-ingress-name", of(Variable::IngressName)),
            ("x-service-name", of(Variable::ServiceName)),
            ("x-service-port", of(Variable::ServicePort)),
            ("x-request-id", of(Variable::RequestId)),
        ];
        headers
            .map(|(name, value)| (HeaderName::from_static(name), value))
            .to_vec()
    }
}
