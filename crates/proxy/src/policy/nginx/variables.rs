//! The values of nginx's variables.

use std::borrow::Cow;

use http::HeaderValue;
use http::header::{HOST, SET_COOKIE};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use tombolo_model::nginx::{Part, Template, Variable};

use super::{Location, State};
use crate::message::{Head, Reason, Request, ResponseHead, cookies, headers};
use crate::policy::authentication::basic_credentials;
use crate::tls::{Shown, Verdict};
use crate::upstream::unix_millis;

/// A snippet could otherwise double a value on each of its lines.
const MAX_VALUE_BYTES: usize = 128 * 1024;

const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');
const QUERY_VALUE: &AsciiSet = &QUERY.add(b'&').add(b'+').add(b';').add(b'?');

/// All that a variable can be read from.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub location: &'a Location,
    pub request: &'a Request,
    pub state: &'a State,
    /// As the backend or the auth server sent it.
    pub upstream: Option<&'a ResponseHead>,
    /// As the client would get it now.
    pub sent: Option<&'a ResponseHead>,
}

type Value<'a> = Cow<'a, [u8]>;

impl<'a> Scope<'a> {
    pub fn new(location: &'a Location, request: &'a Request, state: &'a State) -> Self {
        Self {
            location,
            request,
            state,
            upstream: None,
            sent: None,
        }
    }

    pub fn expand(&self, template: &Template) -> Result<Vec<u8>, Reason> {
        self.expand_with(template, |group| group.to_owned())
    }

    pub fn text(&self, template: &Template) -> Result<String, Reason> {
        Ok(String::from_utf8_lossy(&self.expand(template)?).into_owned())
    }

    /// Unset where it is empty.
    pub fn header(&self, template: &Template) -> Result<Option<HeaderValue>, Reason> {
        let value = self.expand(template)?;
        let value = value.trim_ascii();
        if value.is_empty() {
            return Ok(None);
        }
        HeaderValue::from_bytes(value)
            .map(Some)
            .map_err(|_| Reason::ScriptFailed)
    }

    /// Numbered groups that hold decoded text go through `quote`.
    pub fn expand_with(
        &self,
        template: &Template,
        quote: impl Fn(&str) -> String,
    ) -> Result<Vec<u8>, Reason> {
        let mut expanded = Vec::new();
        for part in &template.0 {
            match part {
                Part::Text(text) => expanded.extend(text.as_bytes()),
                Part::Variable(Variable::Group(number)) if self.state.groups.are_decoded => {
                    expanded.extend(quote(self.group(*number)).as_bytes())
                }
                Part::Variable(variable) => expanded.extend(&*self.value(variable)),
            }
            if expanded.len() > MAX_VALUE_BYTES {
                return Err(Reason::ScriptFailed);
            }
        }
        Ok(expanded)
    }

    pub fn value(&self, variable: &Variable) -> Value<'a> {
        let set = self
            .state
            .values
            .iter()
            .find(|(known, _)| known == variable);
        match set {
            Some((_, value)) => value.into(),
            None => self.built_in(variable).unwrap_or_default(),
        }
    }

    fn group(&self, number: u8) -> &'a str {
        let at = usize::from(number).checked_sub(1);
        at.and_then(|at| self.state.groups.texts.get(at))
            .map_or("", String::as_str)
    }

    fn built_in(&self, variable: &Variable) -> Option<Value<'a>> {
        let Self {
            location,
            request,
            state,
            ..
        } = *self;
        let connection = &state.connection;
        let head = state.unedited.as_ref().unwrap_or(&request.head);
        let ingress = &location.settings().ingress;
        let service = location.declared.service.as_ref();
        let target = state
            .sent_target
            .path_and_query()
            .map_or("/", |it| it.as_str());
        Some(match variable {
            Variable::Own(_) => return None,
            Variable::Group(number) => borrowed(self.group(*number)),
            Variable::Header(name) => self.client_header(name)?,
            Variable::Cookie(name) => cookies::get_in_any_case(head, name)?.into(),
            Variable::Argument(name) => borrowed(argument(&state.args, name)?),
            Variable::UpstreamHeader(name) => field(self.upstream?, name)?,
            Variable::UpstreamCookie(name) => cookie_set_by(self.upstream?, name)?.into(),
            Variable::UpstreamStatus => owned(self.upstream?.line.status.as_u16()),
            Variable::SentHeader(name) => field(self.sent?, name)?,
            Variable::Status => owned(self.sent?.line.status.as_u16()),
            Variable::Host => owned(request.host().to_ascii_lowercase()),
            Variable::ForwardedHost => head.tokens("x-forwarded-host").next()?.into(),
            Variable::ForwardedPort => head.get("x-forwarded-port")?.into(),
            Variable::ForwardedScheme => borrowed(request.scheme()),
            Variable::ForwardedFor => head.get("x-forwarded-for")?.into(),
            Variable::Scheme => borrowed(if connection.tls.is_some() {
                "https"
            } else {
                "http"
            }),
            Variable::Https => borrowed(connection.tls.as_ref().map(|_| "on")?),
            Variable::ServerPort => owned(connection.port),
            Variable::Protocol => owned(format_args!("{:?}", head.line.version)),
            Variable::Method => borrowed(head.line.method.as_str()),
            Variable::RequestLine => owned(format_args!(
                "{} {target} {:?}",
                head.line.method, head.line.version
            )),
            Variable::RequestUri => borrowed(target),
            Variable::RequestUriWithoutSlash => {
                borrowed(target.strip_suffix('/').unwrap_or(target))
            }
            Variable::EscapedRequestUri => owned(percent_encode(target.as_bytes(), COMPONENT)),
            Variable::Uri => borrowed(&state.uri),
            Variable::Args => borrowed(&state.args),
            Variable::IsArgs => borrowed(if state.args.is_empty() { "" } else { "?" }),
            Variable::RemoteAddress => owned(request.facts.sender),
            Variable::RemotePort => owned(connection.peer.port()),
            Variable::PeerAddress => owned(connection.peer.ip()),
            Variable::RemoteUser => owned(
                state
                    .user
                    .clone()
                    .or_else(|| Some(basic_credentials(head)?.0))?,
            ),
            Variable::RequestId => state.request_id.as_bytes().into(),
            Variable::RandomId => state.random_id.as_bytes().into(),
            Variable::Seconds => owned(format_args!("{:.3}", unix_millis() as f64 / 1e3)),
            Variable::Time => owned(jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S+00:00")),
            Variable::Namespace => borrowed(&ingress.namespace),
            Variable::IngressName => borrowed(&ingress.name),
            Variable::ServiceName => borrowed(&service?.0),
            Variable::ServicePort => borrowed(&service?.1),
            Variable::LocationPath => borrowed(&location.declared.path),
            Variable::UpstreamName => owned(format_args!(
                "{}-{}-{}",
                ingress.namespace, service?.0, service?.1
            )),
            Variable::ServerName => borrowed(&connection.tls.as_ref()?.server_name),
            Variable::ClientVerify => match (&connection.tls, &state.certificate) {
                (None, _) => return None,
                (_, Some(Verdict::Good)) => borrowed("SUCCESS"),
                (_, Some(Verdict::Bad(why))) => owned(format_args!("FAILED:{why}")),
                (_, Some(Verdict::Absent) | None) => borrowed("NONE"),
            },
            Variable::ClientSubject => borrowed(&self.certificate()?.subject),
            Variable::ClientIssuer => borrowed(&self.certificate()?.issuer),
            Variable::ClientSerial => borrowed(&self.certificate()?.serial),
            Variable::ClientFingerprint => borrowed(&self.certificate()?.fingerprint),
            Variable::ClientCertificate => owned(percent_encode(
                self.certificate()?.pem.as_bytes(),
                COMPONENT,
            )),
        })
    }

    fn certificate(&self) -> Option<&'a Shown> {
        self.state.connection.tls.as_ref()?.shown()
    }

    /// What the client sent, even where the proxy has put its own word in its place.
    pub fn client_header(&self, name: &str) -> Option<Value<'a>> {
        let facts = &self.request.facts;
        let head = self.state.unedited.as_ref().unwrap_or(&self.request.head);
        if name == HOST {
            return Some(facts.authority.as_ref()?.as_bytes().into());
        }
        if !headers::claims_origin(name) {
            return field(head, name);
        }
        let claims = facts.claims.iter().filter(|(sent, _)| sent == name);
        joined(claims.map(|(_, value)| value.as_bytes()))
    }
}

/// Encodes what a query cannot hold.
pub(super) fn escape_query(text: &str) -> String {
    percent_encode(text.as_bytes(), QUERY).to_string()
}

/// What a group holds is one value of the query, whatever characters it has.
pub(super) fn escape_query_value(text: &str) -> String {
    percent_encode(text.as_bytes(), QUERY_VALUE).to_string()
}

fn borrowed(text: &str) -> Value<'_> {
    text.as_bytes().into()
}

fn owned(text: impl ToString) -> Value<'static> {
    text.to_string().into_bytes().into()
}

fn field<'h, Line>(head: &'h Head<Line>, name: &str) -> Option<Value<'h>> {
    let with_underscores = || {
        let is_alike = |it: &&str| it.len() == name.len() && it.replace('_', "-") == name;
        let mut names = head.fields().map(|(name, _)| name);
        joined(head.get_all(names.find(is_alike)?))
    };
    joined(head.get_all(name)).or_else(with_underscores)
}

fn joined<'h>(values: impl Iterator<Item = &'h [u8]>) -> Option<Value<'h>> {
    match values.collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(only.into()),
        ref all => Some(all.join(&b", "[..]).into()),
    }
}

fn argument<'q>(query: &'q str, name: &str) -> Option<&'q str> {
    let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    pairs.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
}

fn cookie_set_by<'h>(response: &'h ResponseHead, name: &str) -> Option<&'h [u8]> {
    let pairs = response
        .get_all(SET_COOKIE)
        .filter_map(|it| it.split(|&byte| byte == b';').next());
    cookies::find_in_any_case(pairs, name)
}
