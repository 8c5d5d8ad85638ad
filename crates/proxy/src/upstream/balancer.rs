//! The choice of an endpoint, by each of the five algorithms.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tombolo_model::balancing::{Algorithm, Balancing, Cookie};
use tombolo_model::peers::ServiceHealth;
use tombolo_model::{Endpoint, IoTimeouts, Transport, Upstream};

use super::affinity::Affinity;
use super::clock::now;
use super::endpoint::{EndpointState, InFlight};
use super::hash::mix;
use super::health::{Outcome, Rules};
use super::state::UpstreamState;
use crate::message::{ProxyError, Reason};
use crate::tls::Trust;

const DEFAULT_RETRIES: u16 = 5;
const DEFAULT_SLOTS: u32 = 10_000;
const MIN_SLOTS: u32 = 1_000;
/// The latency that a failed try counts as, or an endpoint that fails fast would draw all requests.
const FAILURE_LATENCY: Duration = Duration::from_secs(1);

/// An endpoint as this process sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndpointHealth {
    pub address: SocketAddr,
    pub healthy: bool,
    pub draining: bool,
    /// Requests and connections that it is serving for us.
    pub in_flight: usize,
}

/// One version of an upstream.
#[derive(Default)]
pub struct Balancer {
    pub upstream: Arc<Upstream>,
    /// Sorted by address.
    members: Box<[Member]>,
    trust: OnceLock<Arc<Trust>>,
    /// Unset where probes can bring an ejected endpoint back.
    cool_down: Option<Duration>,
}

struct Member {
    endpoint: Arc<EndpointState>,
    draining: bool,
}

impl Balancer {
    /// The version after this one, which keeps what is known of the endpoints that stay.
    pub(super) fn next(
        &self,
        upstream: &Arc<Upstream>,
        endpoints: &[Endpoint],
        cool_down: Duration,
    ) -> Self {
        let now = now();
        let total: f64 = self
            .members
            .iter()
            .map(|member| member.endpoint.latency(now))
            .sum();
        let mean_latency = total / self.members.len().max(1) as f64;
        let member = |&Endpoint { address, draining }| {
            let known = self.member(address).map(|member| member.endpoint.clone());
            Member {
                endpoint: known
                    .unwrap_or_else(|| Arc::new(EndpointState::new(address, mean_latency))),
                draining,
            }
        };
        let mut members: Box<[_]> = endpoints.iter().map(member).collect();
        members.sort_by_key(|member| member.endpoint.address);

        let active = upstream
            .balancing
            .as_ref()
            .and_then(|balancing| balancing.active.as_ref());
        let probes_restore = active.is_some_and(|check| {
            check.unhealthy.interval > Some(0) && check.healthy.successes > Some(0)
        });
        let cool_down = (!probes_restore).then_some(cool_down);
        let next = Self {
            upstream: upstream.clone(),
            members,
            trust: OnceLock::new(),
            cool_down,
        };
        if upstream.tls.is_some() {
            // Reading the system's roots must not hold up a worker.
            next.trust();
        }

        for Member { endpoint, .. } in &self.members {
            if next.member(endpoint.address).is_none() {
                endpoint.removed.store(true, Relaxed);
            } else if upstream.balancing != self.upstream.balancing
                && let Some(cool_down) = cool_down
            {
                endpoint.health.restore_within(if next.is_checked() {
                    cool_down
                } else {
                    Duration::ZERO
                });
            }
        }
        next
    }

    /// An endpoint that has not been `tried`. Draining ones come last.
    pub fn pick(
        &self,
        state: &UpstreamState,
        affinity: &Affinity,
        tried: &[SocketAddr],
    ) -> Result<InFlight, ProxyError> {
        if let Some(why) = &self.upstream.failure {
            return Err(Reason::FailedClosed.with(why));
        }
        if self.members.is_empty() {
            return Err(Reason::NoEndpoints.into());
        }
        if !self.is_above_threshold() {
            return Err(Reason::Unhealthy.into());
        }
        let open = |endpoint: &EndpointState| {
            !tried.contains(&endpoint.address) && endpoint.health.is_healthy()
        };
        let choose = |allowed: &dyn Fn(&Member) -> bool| {
            self.choose(state, affinity, |m| allowed(m) && open(&m.endpoint))
        };
        let session = affinity
            .session
            .and_then(|token| self.session(token))
            .filter(|endpoint| open(endpoint));
        let is_avoided = |endpoint: &EndpointState| {
            // A hashed key always draws the same, so it returns to a recovering endpoint only once.
            let draw = || {
                affinity
                    .key
                    .map_or_else(rand::random, |key| mix(key ^ endpoint.token))
            };
            !self.is_checked() && endpoint.suspicion.is_avoided(now, draw)
        };
        let endpoint = session
            .or_else(|| choose(&|member| !member.draining && !is_avoided(&member.endpoint)))
            .or_else(|| choose(&|member| !member.draining))
            .or_else(|| choose(&|member| member.draining));
        Ok(InFlight::new(endpoint.ok_or(Reason::Unhealthy)?))
    }

    /// The endpoint of a sticky session, if it can serve. A draining endpoint keeps its sessions.
    pub fn session(&self, token: u64) -> Option<&Arc<EndpointState>> {
        self.endpoint_states()
            .find(|endpoint| endpoint.token == token && endpoint.health.is_healthy())
    }

    /// Learns from a try that began at `started`.
    pub fn observe(
        &self,
        state: &UpstreamState,
        endpoint: &EndpointState,
        outcome: Outcome,
        started: Instant,
    ) {
        if matches!(outcome, Outcome::Success | Outcome::Status(_)) {
            endpoint.suspicion.note_answer(started, now);
            endpoint.set_reachable(true);
        }
        let Some(balancing) = self.balancing() else {
            return;
        };
        if balancing.algorithm == Some(Algorithm::Latency) {
            sample_latency(endpoint, outcome, started);
        }
        if let Some(check) = &balancing.passive {
            report(
                state,
                endpoint,
                outcome,
                &Rules::passive(check, self.cool_down),
            );
        }
    }

    /// Learns from a connection that could not be made.
    pub fn observe_unreachable(
        &self,
        state: &UpstreamState,
        endpoint: &EndpointState,
        reason: Reason,
        started: Instant,
    ) {
        let Some(outcome) = Outcome::of_connect(reason) else {
            return;
        };
        self.observe(state, endpoint, outcome, started);
        endpoint.suspicion.suspect(now());
        // Only what a probe's TCP connection can disprove.
        if reason != Reason::BackendTls && state.id.transport == Transport::Tcp {
            endpoint.set_reachable(false);
        }
    }

    pub fn trust(&self) -> &Arc<Trust> {
        self.trust.get_or_init(|| match &self.upstream.tls {
            Some(tls) => Trust::verified(tls),
            None => Trust::unverified(self.upstream.external_name.as_deref()),
        })
    }

    pub fn retries(&self) -> u16 {
        self.upstream
            .options
            .as_ref()
            .and_then(|options| options.retries)
            .unwrap_or(DEFAULT_RETRIES)
    }

    pub fn timeouts(&self) -> IoTimeouts {
        self.upstream
            .options
            .as_ref()
            .map(|options| options.timeouts)
            .unwrap_or_default()
    }

    pub fn is_checked(&self) -> bool {
        self.balancing()
            .is_some_and(|balancing| balancing.active.is_some() || balancing.passive.is_some())
    }

    pub fn health(&self) -> Vec<EndpointHealth> {
        let health = |Member { endpoint, draining }: &Member| EndpointHealth {
            address: endpoint.address,
            healthy: endpoint.health.is_healthy(),
            draining: *draining,
            in_flight: endpoint.in_flight(),
        };
        self.members.iter().map(health).collect()
    }

    pub fn service_health(&self) -> ServiceHealth {
        let is_open = self.upstream.failure.is_none() && self.is_above_threshold();
        ServiceHealth {
            endpoints: self.members.len() as u32,
            serving: if is_open {
                self.serving().count() as u32
            } else {
                0
            },
        }
    }

    /// A draining endpoint may close at any moment, so another cluster's are better.
    pub(super) fn serving(&self) -> impl Iterator<Item = &Arc<EndpointState>> {
        let staying = self.members.iter().filter(|member| !member.draining);
        staying
            .map(|member| &member.endpoint)
            .filter(|endpoint| endpoint.health.is_healthy() && endpoint.is_reachable())
    }

    pub(super) fn endpoints(&self) -> Vec<Endpoint> {
        self.members
            .iter()
            .map(|m| Endpoint {
                address: m.endpoint.address,
                draining: m.draining,
            })
            .collect()
    }

    pub(super) fn endpoint_states(&self) -> impl Iterator<Item = &Arc<EndpointState>> {
        self.members.iter().map(|member| &member.endpoint)
    }

    pub fn sticky_cookie(&self) -> Option<&Cookie> {
        self.balancing()
            .filter(|balancing| balancing.algorithm == Some(Algorithm::StickySessions))?
            .sticky_cookie
            .as_ref()
    }

    fn balancing(&self) -> Option<&Balancing> {
        self.upstream.balancing.as_deref()
    }

    fn member(&self, address: SocketAddr) -> Option<&Member> {
        self.members
            .binary_search_by_key(&address, |member| member.endpoint.address)
            .ok()
            .map(|at| &self.members[at])
    }

    fn is_above_threshold(&self) -> bool {
        let Some(threshold @ 1..) = self.balancing().and_then(|balancing| balancing.threshold)
        else {
            return true;
        };
        let all_draining = self.members.iter().all(|member| member.draining);
        let counted = || {
            self.members
                .iter()
                .filter(|member| member.draining == all_draining)
        };
        counted()
            .filter(|member| member.endpoint.health.is_healthy())
            .count()
            * 100
            > counted().count() * usize::from(threshold)
    }

    fn choose(
        &self,
        state: &UpstreamState,
        affinity: &Affinity,
        allowed: impl Fn(&Member) -> bool,
    ) -> Option<&Arc<EndpointState>> {
        // Starting from a different endpoint each time shares out ties.
        let in_turn = || {
            let (before, after) = self
                .members
                .split_at(state.turn.fetch_add(1, Relaxed) % self.members.len());
            after
                .iter()
                .chain(before)
                .enumerate()
                .filter(|(_, member)| allowed(member))
        };
        let algorithm = affinity.algorithm().or_else(|| self.balancing()?.algorithm);
        let member = match (algorithm, affinity.key) {
            // Rendezvous hashing: each slot belongs to the endpoint that draws the highest number
            // for it.
            (Some(Algorithm::ConsistentHashing), Some(key)) => {
                let slots = self
                    .balancing()
                    .and_then(|balancing| balancing.slots)
                    .unwrap_or(DEFAULT_SLOTS)
                    .max(MIN_SLOTS);
                let position = mix(key % u64::from(slots));
                let draw = |member: &&Member| mix(position ^ member.endpoint.token);
                let members = self.members.iter().filter(|m| allowed(m));
                match affinity.steering.as_ref().and_then(|it| it.subset) {
                    None => members.max_by_key(draw)?,
                    Some(size) => {
                        let mut subset: Vec<_> = members.collect();
                        subset.sort_unstable_by_key(|member| std::cmp::Reverse(draw(member)));
                        subset.truncate(size.max(1).into());
                        *rand::seq::IndexedRandom::choose(&subset[..], &mut rand::rng())?
                    }
                }
            }
            (Some(Algorithm::LeastConnections), _) => {
                in_turn()
                    .min_by_key(|(_, member)| member.endpoint.in_flight())?
                    .1
            }
            (Some(Algorithm::Latency), _) => {
                let now = now();
                let cost = |endpoint: &EndpointState| {
                    // One that hangs gives no sample, and would look the fastest of all.
                    let silence = endpoint.suspicion.silence(|| now).as_secs_f64();
                    (endpoint.latency(now).max(silence) + 1e-6) * (endpoint.in_flight() + 1) as f64
                };
                in_turn()
                    .map(|(_, member)| (cost(&member.endpoint), member))
                    .min_by(|a, b| a.0.total_cmp(&b.0))?
                    .1
            }
            _ => {
                let (skipped, member) = in_turn().next()?;
                // Or the endpoint after a gap would get the gap's turns as well as its own.
                if skipped > 0 {
                    state.turn.fetch_add(skipped, Relaxed);
                }
                member
            }
        };
        Some(&member.endpoint)
    }
}

pub(super) fn sample_latency(endpoint: &EndpointState, outcome: Outcome, started: Instant) {
    let least = match outcome {
        Outcome::Success | Outcome::Status(..500) => Duration::ZERO,
        _ => FAILURE_LATENCY,
    };
    endpoint.sample_latency(started.elapsed().max(least));
}

pub(super) fn report(
    state: &UpstreamState,
    endpoint: &EndpointState,
    outcome: Outcome,
    rules: &Rules,
) {
    let upstream = &state.id;
    let address = endpoint.address;
    match endpoint.health.report(outcome, rules) {
        Some(true) => tracing::info!(%upstream, endpoint = %address, "endpoint is healthy again"),
        Some(false) => {
            tracing::warn!(%upstream, endpoint = %address, ?outcome, "endpoint is unhealthy")
        }
        None => {}
    }
}
