//! What one request owns.

use std::rc::Rc;

use super::client::Client;
use super::log::Log;
use super::workload::Work;
use crate::message::{BodySource, ClientBody, Facts, Request, RequestHead, headers};
use crate::net::Busy;
use crate::policy::ResponseFilters;
use crate::policy::nginx::Place;

/// It borrows nothing, so any phase may wait. It lives until the last byte of its response.
pub(super) struct Exchange {
    pub client: Rc<Client>,
    pub request: Request,
    pub response_filters: ResponseFilters,
    pub log: Log,
    /// Its place among its client's requests in progress, where those are limited.
    pub place: Option<Place>,
    /// Unset while it may be a peer's question about health, which keeps no cluster from being idle.
    pub work: Option<Work>,
    _busy: Busy,
}

impl Exchange {
    /// Boxed, as it moves from the request's future into the response's body.
    pub fn new(client: &Rc<Client>, head: RequestHead, body: Option<BodySource>) -> Box<Self> {
        let is_clients = client.peer_session.is_none();
        // A peer sends an untried body elsewhere, and could not if we read on.
        let lingers = is_clients;
        // Until routing knows better, the facts are those of the connection.
        let facts = Facts {
            sender: client.peer.ip(),
            is_secure: client.tls.is_some(),
            is_grpc: headers::is_grpc(&head),
            is_upgrade: false,
            authority: None,
            port: None,
            normal_path: None,
            has_certificate: false,
            replaced_path: None,
            claims: Vec::new(),
        };
        let worker = &client.worker;
        let body = body.map(|it| ClientBody::new(&client.activity, it, lingers, &worker.tallies));
        let received = body.as_ref().map(|it| it.tally.clone());
        Box::new(Self {
            client: client.clone(),
            log: Log::new(&head, received, worker.options().access_log),
            request: Request { head, body, facts },
            response_filters: ResponseFilters::default(),
            place: None,
            work: is_clients.then(|| client.worker.workload.begin()),
            _busy: Busy::new(&client.activity),
        })
    }
}
