//! An Ingress's limits on each client. As in ingress-nginx, each replica counts alone.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use http::StatusCode;
use tombolo_model::nginx as model;

use super::{Location, State};
use crate::message::{Reason, Reply};
use crate::policy::Visit;
use crate::policy::limits::{Key, Limit};

pub(super) struct Limits {
    name: String,
    rates: Vec<Limit>,
}

/// Counts as one request of a client in progress.
pub struct Place(Arc<AtomicU64>);

impl Limits {
    pub fn new(declared: &model::Settings) -> Self {
        let name = declared.ingress.to_string();
        Self {
            rates: declared
                .limits
                .rates
                .iter()
                .map(|it| Limit::new(&name, it))
                .collect(),
            name,
        }
    }

    pub fn check(
        &self,
        location: &Location,
        visit: &Visit<'_>,
        state: &mut State,
    ) -> Result<(), Reply> {
        let declared = &location.settings().limits;
        let client = visit.request.facts.sender;
        if declared.exempt.iter().any(|it| it.contains(&client)) {
            return Ok(());
        }
        let key = Key::of_address(client);
        let counters = &visit.resources.shared.counters;
        if !self.rates.iter().all(|it| it.admits_here(counters, key)) {
            return Err(refusal(
                location.global().map(|it| it.rate_limit_status),
                "too many requests",
            ));
        }
        if let Some(most) = declared.at_once {
            let place = Place(counters.in_progress(&self.name, key));
            if place.0.fetch_add(1, Relaxed) >= most.into() {
                let status = location.global().map(|it| it.connection_limit_status);
                return Err(refusal(status, "too many requests at once"));
            }
            state.place = Some(place);
        }
        Ok(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn refusal(status: Option<u16>, why: &str) -> Reply {
    let status = status.and_then(|it| StatusCode::from_u16(it).ok());
    Reply::with_status(
        Reason::RateLimited.with(why),
        status.unwrap_or(StatusCode::SERVICE_UNAVAILABLE),
    )
}
