//! One HTTP request, from its head to its line in the log. Each phase has a file, and any of them
//! can end the request with a [`Reply`].

use std::rc::Rc;

use crate::message::{BodySource, Reply, RequestHead, ResponseHead};

mod call;
mod choose;
mod client;
mod forwarded;
mod from_peer;
mod guard;
mod log;
mod nginx;
mod prepare;
mod reshape;
mod respond;
mod response_body;
mod route;
mod state;
mod worker;
mod workload;

pub use client::Client;
pub use response_body::ResponseBody;
pub use worker::{Shared, StalledClient, Worker};
pub use workload::Work;

use response_body::Response;
use route::MatchedRule;
use state::Exchange;

/// The rule has asked for the request to get no response at all.
#[derive(Debug, thiserror::Error)]
#[error("the request is left unanswered")]
pub struct Unanswered;

pub fn handle(
    client: &Rc<Client>,
    head: RequestHead,
    body: Option<BodySource>,
) -> impl Future<Output = Result<(ResponseHead, ResponseBody), Unanswered>> + use<> {
    let mut exchange = Exchange::new(client, head, body);
    let shared = &client.worker.shared;
    if shared.options.access_log_format.is_some() || shared.ingresses.is_some() {
        exchange.note_arrival();
    }
    // The only use of the snapshot. It cannot wait, so no request keeps an old one alive, and a
    // client that leaves at once is still logged with its route.
    let routed = client
        .peer_session
        .is_none()
        .then(|| route::route(&mut exchange));
    if shared.tracer.is_some() && routed.is_some() {
        exchange.begin_trace();
    }
    async move {
        let outcome = match routed {
            None => return Ok(Box::pin(from_peer::serve(exchange)).await),
            Some(Ok(ref rule)) if rule.policy().reshapes_responses => match &rule.policy().nginx {
                Some(_) => Box::pin(nginx::forward(&mut exchange, rule)).await?,
                None => Box::pin(forward_and_reshape(&mut exchange, rule)).await,
            },
            Some(Ok(ref rule)) => forward(&mut exchange, rule).await,
            Some(Err(reply)) => Err(reply),
        };
        // The response's body owns the exchange, which is logged when that is dropped.
        Ok(respond::respond(exchange, outcome))
    }
}

async fn forward(exchange: &mut Exchange, rule: &MatchedRule) -> Result<Response, Reply> {
    guard::guard(exchange, rule, None).await?;
    let destination = choose::choose(exchange, rule)?;
    prepare::prepare(exchange, rule, &destination)?;
    call::call(exchange, rule, destination).await
}

async fn forward_and_reshape(
    exchange: &mut Exchange,
    rule: &MatchedRule,
) -> Result<Response, Reply> {
    let mut outcome = forward(exchange, rule).await;
    reshape::reshape(exchange, rule, &mut outcome).await;
    outcome
}
