//! What workers serve from.

use std::net::IpAddr;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use imbl::OrdMap;
use tombolo_model::matching::{Candidate, Listeners, Request, RouteCertificates, Router};
use tombolo_model::{ListenerId, ListenerSettings, Origin, Protocol, Socket, UpstreamId};

use super::credentials::CredentialNames;
use super::fleet::Fleet;
use super::hosts::Hosts;
use super::plan::{RoutePlan, RulePlan};
use crate::message::{ProxyError, Reason};
use crate::metrics::Traffic;
use crate::tls::{Identity, Termination};
use crate::upstream::UpstreamState;

/// Everything is persistent, so a snapshot shares with the last all that did not change.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub sockets: OrdMap<Socket, Arc<SocketConfig>>,
    pub router: Router<RoutePlan>,
    pub route_certificates: RouteCertificates<Arc<Identity>>,
    pub hosts: Hosts,
    pub upstreams: OrdMap<UpstreamId, Arc<UpstreamState>>,
    pub traffic: OrdMap<Origin, Arc<Traffic>>,
    pub fleet: Fleet,
    pub credential_names: CredentialNames,
}

/// What one socket serves.
#[derive(Clone)]
pub struct SocketConfig {
    /// That of any of its listeners. Only those over TLS can differ from each other.
    pub protocol: Protocol,
    pub listeners: Listeners<Arc<Listener>>,
    pub traffic: Arc<Traffic>,
    pub backend_identity: Option<Arc<Identity>>,
    /// Those of the one listener on it that has any.
    pub settings: Option<Arc<ListenerSettings>>,
}

pub struct Listener {
    pub id: ListenerId,
    pub protocol: Protocol,
    pub port: u16,
    pub port_header: HeaderValue,
    pub tls: Termination,
}

impl Snapshot {
    /// The rule that takes a TLS, TCP or UDP connection.
    pub fn stream_rule(
        &self,
        socket: &SocketConfig,
        client: IpAddr,
        server_name: Option<&str>,
    ) -> Result<&Candidate<RoutePlan>, ProxyError> {
        let (listener, candidate) = self.find_stream_rule(socket, server_name)?;
        if let Some(policy) = &RulePlan::of(candidate).policy {
            policy.admit_stream(&listener.id, client)?;
        }
        match &candidate.rule().failure {
            Some(why) => Err(Reason::FailedClosed.with(why)),
            None => Ok(candidate),
        }
    }

    /// Whether the rule that serves a name's `/` asks for its TLS to be passed through.
    pub fn is_passed_through(&self, socket: &SocketConfig, name: &str) -> bool {
        self.find_stream_rule(socket, Some(name))
            .is_ok_and(|(_, candidate)| {
                let rule = candidate.rule();
                rule.host.as_deref() == Some(name)
                    && rule
                        .policy()
                        .nginx
                        .as_ref()
                        .is_some_and(|it| it.settings.proxying.is_passthrough)
            })
    }

    fn find_stream_rule<'s>(
        &self,
        socket: &'s SocketConfig,
        server_name: Option<&str>,
    ) -> Result<(&'s Listener, &Candidate<RoutePlan>), Reason> {
        let host = server_name.unwrap_or_default();
        let listener = socket.listeners.select(host).ok_or(Reason::NoListener)?;
        let request = Request {
            host,
            path: "/",
            query: "",
            method: "",
            headers: &HeaderMap::new(),
            tls: server_name.is_some(),
            server_name,
        };
        let candidate = self.router.find(&listener.id, &request);
        Ok((listener, candidate.ok_or(Reason::NoRoute)?))
    }
}
