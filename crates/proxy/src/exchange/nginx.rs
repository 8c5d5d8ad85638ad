//! The phases for a rule that ingress-nginx's annotations have a say in.

use http::header::{SERVER, SET_COOKIE, WWW_AUTHENTICATE};
use tombolo_model::nginx::Return;

use super::choose::{Destination, choose};
use super::respond::own_response;
use super::response_body::{Content, Response};
use super::route::{MatchedRule, route_again};
use super::state::Exchange;
use super::{Unanswered, call, guard, prepare, reshape};
use crate::config::Chosen;
use crate::message::headers::new_request_id;
use crate::message::{Reason, Reply};
use crate::policy::nginx::{Connection, Location, State};
use crate::trace::Decision;

/// nginx's own limit.
const MAX_NEW_MATCHES: usize = 10;

type Outcome = Result<Response, Reply>;

pub(super) async fn forward(
    exchange: &mut Exchange,
    first: &MatchedRule,
) -> Result<Outcome, Unanswered> {
    if let Some(global) = first.policy().nginx.as_ref().and_then(|it| it.global()) {
        exchange.log_as_nginx(global);
    }
    // Even a gateway with no collector tells its peers.
    if first
        .policy()
        .nginx
        .as_ref()
        .is_some_and(|it| !it.settings().is_traced())
    {
        exchange.log.trace_decision = Decision::Untraced;
    }
    let Exchange {
        client,
        request,
        log,
        ..
    } = exchange;
    let id = log.id.get_or_insert_with(new_request_id).clone();
    let connection = Connection {
        peer: client.peer,
        port: first.port,
        tls: client.tls.clone(),
    };
    let mut state = State::new(connection, request, id);
    log.sent_target = Some(Box::new(request.head.line.target.clone()));

    let mut rematched = None;
    let admitted = admit(exchange, first, &mut rematched, &mut state).await;
    exchange.place = state.place.take();
    let rule = rematched.as_ref().unwrap_or(first);
    let Some(location) = &rule.policy().nginx else {
        return Ok(forward_plainly(exchange, rule, admitted).await);
    };
    exchange.log.is_wanted = state.is_logged(location);
    let outcome = match admitted {
        Ok(()) => pass_on(exchange, rule, location, &mut state).await,
        Err(reply) => Err(reply),
    };
    if outcome
        .as_ref()
        .is_err_and(|it| it.status == Return::DROP && it.error.is_none())
    {
        exchange.log.status = Return::DROP;
        return Err(Unanswered);
    }
    Ok(finish(exchange, rule, location, &state, outcome).await)
}

/// Takes a request past the guards of each rule that its rewrites lead to.
async fn admit(
    exchange: &mut Exchange,
    first: &MatchedRule,
    rematched: &mut Option<MatchedRule>,
    state: &mut State,
) -> Result<(), Reply> {
    for _ in 0..=MAX_NEW_MATCHES {
        let rule = rematched.as_ref().unwrap_or(first);
        if let Some(location) = &rule.policy().nginx {
            state.note_match(location, rule.candidate.path());
        }
        // The client may leave while a guard waits.
        let location = rule.policy().nginx.as_ref();
        exchange.log.is_wanted = location.is_none_or(|it| state.is_logged(it));
        guard::guard(exchange, rule, Some(state)).await?;
        if !state.needs_new_match() {
            return state.take_answer().map_or(Ok(()), Err);
        }
        *rematched = Some(route_again(exchange, state.begin_new_match()?)?);
    }
    Err(Reason::ScriptFailed
        .with("its rewrites go round in a circle")
        .into())
}

/// For a request that a rewrite has led to a rule with no annotations.
async fn forward_plainly(
    exchange: &mut Exchange,
    rule: &MatchedRule,
    admitted: Result<(), Reply>,
) -> Outcome {
    let forwarding = async {
        admitted?;
        let destination = choose(exchange, rule)?;
        prepare::prepare(exchange, rule, &destination)?;
        call::call(exchange, rule, destination).await
    };
    let mut outcome = Box::pin(forwarding).await;
    Box::pin(reshape::reshape(exchange, rule, &mut outcome)).await;
    outcome
}

async fn pass_on(
    exchange: &mut Exchange,
    rule: &MatchedRule,
    location: &Location,
    state: &mut State,
) -> Outcome {
    if location.declared.service.is_none() {
        return Err(Reason::NoRoute.into());
    }
    location.gather_body(&mut exchange.request).await?;
    location.keep_head(&exchange.request, state);
    let state = &*state;

    let main = choose(exchange, rule);
    let of_main = main.as_ref().ok().map(|it| it.upstream);
    let request = &mut exchange.request;
    let canary = location.canary_for(&request.head, of_main);
    let stand_in = location
        .stand_in()
        .filter(|_| canary.is_none() && !of_main.is_some_and(|it| it.has_endpoints()));
    if canary.is_some() {
        exchange.log.chosen = Chosen::Canary;
    } else if stand_in.is_some() {
        exchange.log.chosen = Chosen::StandIn;
    }
    let mut destination = match canary.map(|(upstream, _)| upstream).or(stand_in) {
        Some(upstream) => Destination::other(upstream, rule, request),
        None => main.map_err(|reply| without_service(location, reply))?,
    };
    let balancing = canary.map_or(&location.settings().balancing, |(_, own)| own);
    let stickiness = location.steer(
        (destination.upstream, balancing),
        &mut destination.affinity,
        request,
        state,
    )?;
    destination.located = Some((location, state));

    prepare::prepare(exchange, rule, &destination)?;
    location.edit_request(&mut exchange.request, state)?;
    if stand_in.is_some() {
        location.brief_stand_in(&mut exchange.request, state);
    }
    let mut response = call::call(exchange, rule, destination).await?;
    if let (Some(stickiness), Content::Backend(download)) = (stickiness, &response.content)
        && let Some(cookie) = stickiness.cookie(
            download.session,
            &exchange.log.history,
            location,
            &exchange.request,
        )
    {
        response.head.append(SET_COOKIE, cookie);
    }
    Ok(response)
}

/// ingress-nginx does not tell a missing Service from one with no endpoints.
fn without_service(location: &Location, reply: Reply) -> Reply {
    match reply.error {
        Some(error)
            if error.reason == Reason::InvalidBackend && location.settings().is_nginx_like =>
        {
            Reply::with_status(error, Reason::NoEndpoints.status())
        }
        _ => reply,
    }
}

async fn finish(
    exchange: &mut Exchange,
    rule: &MatchedRule,
    location: &Location,
    state: &State,
    mut outcome: Outcome,
) -> Outcome {
    let status = outcome
        .as_ref()
        .map_or_else(|reply| reply.status, |it| it.head.line.status);
    if location.replaces(status, outcome.is_ok()) && !exchange.request.facts.is_grpc {
        outcome = Box::pin(replace_error(exchange, location, state, status, outcome)).await;
    } else if status.as_u16() >= 400 {
        Box::pin(reshape::replace_error(exchange, rule, &mut outcome)).await;
    }
    let is_backends = outcome.is_ok();
    let mut response = match outcome {
        Ok(response) => response,
        Err(reply) if exchange.request.facts.is_grpc => return Err(reply),
        Err(reply) => own_response(exchange, reply),
    };

    let Response { head, content } = &mut response;
    location.edit_response(head, is_backends, &exchange.request, state);
    if !head.contains(SERVER) {
        exchange.response_filters.remove(SERVER);
    }
    if let Some(substitutions) = location.substitutions(head, &exchange.request, state) {
        content.edit(|body| substitutions.apply(body));
    }
    reshape::compress(exchange, rule, &mut response);
    if location.settings().limits.bytes_per_second.is_some() && is_backends {
        response.content.edit(|body| location.throttle(body));
    }
    Ok(response)
}

/// Where the Service for errors fails too, the first error stands.
async fn replace_error(
    exchange: &mut Exchange,
    location: &Location,
    state: &State,
    status: http::StatusCode,
    first: Outcome,
) -> Outcome {
    let caller = &exchange.client.worker.caller;
    let (mut head, body) = match location
        .fetch_error(status, &exchange.request, state, caller)
        .await
    {
        Ok(page) => page,
        Err(error) if error.reason == Reason::NoRoute => return Err(error.into()),
        Err(error) => {
            exchange.log_error(&error);
            return first;
        }
    };
    let headers: Vec<_> = match first {
        Ok(response) => response.head.owned_fields(|_| true).collect(),
        Err(reply) => {
            if let Some(error) = &reply.error {
                exchange.log_error(error);
            }
            reply.headers
        }
    };
    for (name, value) in headers
        .into_iter()
        .filter(|(name, _)| name == WWW_AUTHENTICATE)
    {
        head.append(name, value);
    }
    Ok(Response {
        head,
        content: Content::Backend(body),
    })
}
