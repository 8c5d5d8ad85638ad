//! Kong's plugins on the built-in proxy. They run in Kong's order, and answer as it does.

use std::net::IpAddr;
use std::sync::Arc;

use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};
use tombolo_model::kong::Plugin;
use tombolo_model::kong::builtin::Builtin;

use super::{Visit, headers};
use crate::message::{Reason, Reply, Request};

mod authentication;
mod consumers;
mod cors;
mod jwt;
mod rate_limiting;
mod restrictions;
mod transformers;

pub(super) use consumers::Consumers;
pub(super) use transformers::transform_response;

use consumers::Client;

/// What a backend takes for the word of these plugins.
static IDENTITY_HEADERS: [HeaderName; 7] = [
    HeaderName::from_static("x-consumer-id"),
    HeaderName::from_static("x-consumer-username"),
    HeaderName::from_static("x-consumer-custom-id"),
    HeaderName::from_static("x-credential-identifier"),
    HeaderName::from_static("x-anonymous-consumer"),
    HeaderName::from_static("x-consumer-groups"),
    HeaderName::from_static("x-authenticated-groups"),
];

/// Those of one rule.
pub(super) struct Plugins {
    /// The route's, then its Services', then the global ones.
    all: Vec<Arc<Plugin>>,
    cors: Option<cors::Cors>,
    authenticates: bool,
}

impl Plugins {
    pub fn new(all: &[Arc<Plugin>]) -> Option<Box<Self>> {
        let configs = || all.iter().filter_map(|it| config(it));
        let cors = configs().find_map(|it| {
            if let Builtin::Cors(cors) = it {
                Some(cors)
            } else {
                None
            }
        });
        (!all.is_empty()).then(|| {
            Box::new(Self {
                all: all.to_vec(),
                cors: cors.map(cors::Cors::new),
                authenticates: configs().any(|it| {
                    matches!(
                        it,
                        Builtin::Jwt(_) | Builtin::KeyAuth(_) | Builtin::BasicAuth(_)
                    )
                }),
            })
        })
    }

    pub async fn run(&self, visit: &mut Visit<'_>) -> Result<(), Reply> {
        if self.authenticates {
            headers::remove_spellings(&mut visit.request.head, &IDENTITY_HEADERS);
        }
        let mut client = None;
        let outcome = self.on_request(visit, &mut client).await;
        // It also edits the answers of those before it.
        if let Some(plugin) = self.choose("response-transformer", client.as_ref()) {
            visit.response.transform(plugin.clone());
        }
        outcome
    }

    async fn on_request(
        &self,
        visit: &mut Visit<'_>,
        client: &mut Option<Client>,
    ) -> Result<(), Reply> {
        for name in Builtin::NAMES {
            let Some(plugin) = self.choose(name, client.as_ref()).cloned() else {
                continue;
            };
            match config(&plugin).ok_or(Reason::FailedClosed)? {
                Builtin::CorrelationId(it) => transformers::correlate(it, visit),
                Builtin::Cors(_) => self.cors.iter().try_for_each(|cors| cors.apply(visit))?,
                Builtin::Jwt(it) => authentication::by_token(it, visit, client)?,
                Builtin::KeyAuth(it) => authentication::by_key(it, visit, client)?,
                Builtin::BasicAuth(it) => authentication::by_password(it, visit, client)?,
                Builtin::IpRestriction(it) => {
                    restrictions::by_address(it, visit.request.facts.sender)?
                }
                Builtin::RequestSizeLimiting(it) => restrictions::by_size(it, visit.request)?,
                Builtin::Acl(it) => restrictions::by_group(it, visit.request, client.as_ref())?,
                Builtin::RateLimiting(it) => {
                    rate_limiting::check(it, &plugin, visit, client.as_ref()).await?
                }
                Builtin::RequestTransformer(it) => {
                    transformers::transform_request(it, visit.request)?
                }
                Builtin::ResponseTransformer(_) => {}
                Builtin::RequestTermination(it) => restrictions::terminate(it, visit.request)?,
            }
        }
        Ok(())
    }

    /// Of the plugins of one name, only the most specific runs.
    fn choose<'a>(&'a self, name: &str, client: Option<&'a Client>) -> Option<&'a Arc<Plugin>> {
        let consumer = client.map(|it| &*it.consumer);
        let is_for_it = |plugin: &&Arc<Plugin>| {
            consumer.is_some_and(|it| plugin.only_for.iter().any(|holder| it.is(holder)))
        };
        let of_groups = consumer
            .into_iter()
            .flat_map(|it| &it.groups)
            .flat_map(|it| &it.plugins);
        (self.all.iter().filter(is_for_it))
            .chain(consumer.into_iter().flat_map(|it| &it.plugins))
            .chain(of_groups)
            .chain(self.all.iter().filter(|it| it.only_for.is_empty()))
            .find(|it| it.name == name)
    }

    pub fn admit_stream(&self, client: IpAddr) -> bool {
        match self
            .choose("ip-restriction", None)
            .and_then(|it| config(it))
        {
            Some(Builtin::IpRestriction(it)) => restrictions::by_address(it, client).is_ok(),
            _ => true,
        }
    }
}

fn config(plugin: &Plugin) -> Option<&Builtin> {
    plugin.builtin.as_ref().map(|it| it.expose())
}

fn refusal(reason: Reason, status: u16, message: &str) -> Reply {
    Reply {
        error: Some(reason.with(message)),
        ..answer(status, &json!({ "message": message }))
    }
}

fn answer(status: u16, body: &Value) -> Reply {
    let mut reply =
        Reply::new(StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
    reply.body = Some(body.to_string().into());
    reply.with_header(
        CONTENT_TYPE,
        HeaderValue::from_static("application/json; charset=utf-8"),
    )
}

/// The values of one argument of the query.
fn arguments(request: &Request, wanted: &str) -> Vec<String> {
    let pairs = form_urlencoded::parse(request.query().unwrap_or_default().as_bytes());
    pairs
        .filter(|(name, _)| name == wanted)
        .map(|(_, value)| value.into_owned())
        .collect()
}
