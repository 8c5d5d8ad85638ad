//! The choice of an endpoint, by each of the five algorithms.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use tombolo_model::balancing::{Algorithm, Balancing, Cookie};
use tombolo_model::{Endpoint, IoTimeouts, Upstream};

use super::health::{Outcome, Rules};
use super::target::{InFlight, Target, now};
use super::{Affinity, EndpointHealth, Slot, mix};
use crate::reason::{Failure, Reason};
use crate::tls::Trust;

const DEFAULT_RETRIES: u16 = 5;
const DEFAULT_SLOTS: u32 = 10_000;
const MIN_SLOTS: u32 = 1_000;
/// How long an upstream with no checks prefers its other endpoints to one that it could not reach.
const AVOID_FOR: Duration = Duration::from_secs(2);
/// The latency that a failed try counts as, or an endpoint that fails fast would draw all requests.
const FAILURE_LATENCY: Duration = Duration::from_secs(1);

/// The endpoints that have failed one request.
pub type Tried = SmallVec<[SocketAddr; 1]>;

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
    target: Arc<Target>,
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
            .map(|member| member.target.latency(now))
            .sum();
        let mean_latency = total / self.members.len().max(1) as f64;
        let member = |&Endpoint { address, draining }| {
            let known = self.member(address).map(|member| member.target.clone());
            Member {
                target: known.unwrap_or_else(|| Arc::new(Target::new(address, mean_latency))),
                draining,
            }
        };
        let mut members: Box<[_]> = endpoints.iter().map(member).collect();
        members.sort_by_key(|member| member.target.address);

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

        for Member { target, .. } in &self.members {
            if next.member(target.address).is_none() {
                target.removed.store(true, Relaxed);
            } else if let Some(cool_down) =
                cool_down.filter(|_| upstream.balancing != self.upstream.balancing)
            {
                target.health.restore_within(if next.is_checked() {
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
        slot: &Slot,
        affinity: &Affinity,
        tried: &[SocketAddr],
    ) -> Result<InFlight, Failure> {
        if let Some(why) = &self.upstream.failure {
            return Err(Reason::FailedClosed.with(why));
        }
        if self.members.is_empty() {
            return Err(Reason::NoEndpoints.into());
        }
        if !self.is_above_threshold() {
            return Err(Reason::Unhealthy.into());
        }
        let open = |target: &Target| !tried.contains(&target.address) && target.health.is_healthy();
        let choose = |allowed: &dyn Fn(&Member) -> bool| {
            self.choose(slot, affinity, |m| allowed(m) && open(&m.target))
        };
        let session = affinity
            .session
            .and_then(|token| self.session(token))
            .filter(|target| open(target));
        let target = session
            .or_else(|| choose(&|member| !member.draining && !member.target.health.is_avoided()))
            .or_else(|| choose(&|member| !member.draining))
            .or_else(|| choose(&|member| member.draining));
        Ok(InFlight::new(target.ok_or(Reason::Unhealthy)?))
    }

    /// The endpoint of a sticky session, if it can serve. A draining endpoint keeps its sessions.
    pub fn session(&self, token: u64) -> Option<&Arc<Target>> {
        self.targets()
            .find(|target| target.token == token && target.health.is_healthy())
    }

    /// Learns from a try that began at `started`.
    pub fn observe(&self, slot: &Slot, target: &Target, outcome: Outcome, started: Instant) {
        let Some(balancing) = self.balancing() else {
            return;
        };
        if balancing.algorithm == Some(Algorithm::Latency) {
            let answered = matches!(outcome, Outcome::Success | Outcome::Status(..500));
            target.sample_latency(started.elapsed().max(if answered {
                Duration::ZERO
            } else {
                FAILURE_LATENCY
            }));
        }
        if let Some(check) = &balancing.passive {
            report(
                slot,
                target,
                outcome,
                &Rules::passive(check, self.cool_down),
            );
        }
    }

    /// Learns from a connection that could not be made.
    pub fn observe_unreachable(
        &self,
        slot: &Slot,
        target: &Target,
        reason: Reason,
        started: Instant,
    ) {
        let Some(outcome) = Outcome::of_connect(reason) else {
            return;
        };
        self.observe(slot, target, outcome, started);
        if !self.is_checked() {
            target.health.avoid(AVOID_FOR);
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
        let health = |Member { target, draining }: &Member| EndpointHealth {
            address: target.address,
            healthy: target.health.is_healthy(),
            draining: *draining,
            in_flight: target.in_flight(),
        };
        self.members.iter().map(health).collect()
    }

    pub(super) fn endpoints(&self) -> Vec<Endpoint> {
        self.members
            .iter()
            .map(|m| Endpoint {
                address: m.target.address,
                draining: m.draining,
            })
            .collect()
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.members.iter().map(|member| &member.target)
    }

    pub(super) fn sticky_cookie(&self) -> Option<&Cookie> {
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
            .binary_search_by_key(&address, |member| member.target.address)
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
            .filter(|member| member.target.health.is_healthy())
            .count()
            * 100
            > counted().count() * usize::from(threshold)
    }

    fn choose(
        &self,
        slot: &Slot,
        affinity: &Affinity,
        allowed: impl Fn(&Member) -> bool,
    ) -> Option<&Arc<Target>> {
        // Starting from a different endpoint each time shares out ties.
        let in_turn = || {
            let (before, after) = self
                .members
                .split_at(slot.turn.fetch_add(1, Relaxed) % self.members.len());
            after
                .iter()
                .chain(before)
                .enumerate()
                .filter(|(_, member)| allowed(member))
        };
        let member = match (
            self.balancing().and_then(|balancing| balancing.algorithm),
            affinity.key,
        ) {
            // Rendezvous hashing: each slot belongs to the endpoint that draws the highest number
            // for it.
            (Some(Algorithm::ConsistentHashing), Some(key)) => {
                let slots = self
                    .balancing()
                    .and_then(|balancing| balancing.slots)
                    .unwrap_or(DEFAULT_SLOTS)
                    .max(MIN_SLOTS);
                let position = mix(key % u64::from(slots));
                self.members
                    .iter()
                    .filter(|m| allowed(m))
                    .max_by_key(|member| mix(position ^ member.target.token))?
            }
            (Some(Algorithm::LeastConnections), _) => {
                in_turn()
                    .min_by_key(|(_, member)| member.target.in_flight())?
                    .1
            }
            (Some(Algorithm::Latency), _) => {
                let now = now();
                let cost = |target: &Target| {
                    (target.latency(now) + 1e-6) * (target.in_flight() + 1) as f64
                };
                in_turn()
                    .map(|(_, member)| (cost(&member.target), member))
                    .min_by(|a, b| a.0.total_cmp(&b.0))?
                    .1
            }
            _ => {
                let (skipped, member) = in_turn().next()?;
                // Or the endpoint after a gap would get the gap's turns as well as its own.
                if skipped > 0 {
                    slot.turn.fetch_add(skipped, Relaxed);
                }
                member
            }
        };
        Some(&member.target)
    }
}

pub(super) fn report(slot: &Slot, target: &Target, outcome: Outcome, rules: &Rules) {
    let upstream = &slot.id;
    let endpoint = target.address;
    match target.health.report(outcome, rules) {
        Some(true) => tracing::info!(%upstream, %endpoint, "endpoint is healthy again"),
        Some(false) => tracing::warn!(%upstream, %endpoint, ?outcome, "endpoint is unhealthy"),
        None => {}
    }
}
