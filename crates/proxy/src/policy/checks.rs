//! All that a request must pass, in the order of [`Policy::checks`].

use std::net::IpAddr;
use std::sync::Arc;

use smallvec::SmallVec;
use tombolo_model::{Attached, Check, Guard, ListenerId, Origin, PlainHttp, Policy, Sources, Str};

use super::authentication::{self, Identity};
use super::limits::Limit;
use super::nginx::{Location, State};
use super::{
    CompiledPolicy, Filters, Policies, Resources, ResponseFilters, body_size, headers, kong,
    plain_http,
};
use crate::message::{ProxyError, Reason, Reply, Request};
use crate::upstream::{Caller, Upstreams};

pub struct Checks {
    /// Each with the position of its policy in `attached`, unless it is the rule's own.
    steps: Vec<(Option<usize>, Step)>,
    attached: Vec<(Attached, Arc<CompiledPolicy>)>,
    plugins: Option<Box<kong::Plugins>>,
}

enum Step {
    Closed(Str),
    Sources(Arc<Sources>),
    MaxBodyBytes(u64),
    PlainHttp(PlainHttp),
    Preflight,
    RateLimit(Limit),
    Authentication(usize),
    Claims(usize),
    Nginx(tombolo_model::nginx::Check),
}

/// One request as the checks see it.
pub struct Visit<'a> {
    pub request: &'a mut Request,
    pub response: &'a mut ResponseFilters,
    pub route: &'a Origin,
    /// That of the rule's first backend.
    pub service: Option<&'a Origin>,
    /// Set where some policy covers only some listeners.
    pub listener: Option<&'a ListenerId>,
    pub caller: &'a Caller,
    pub resources: &'a Resources,
}

/// Who each policy has found the client to be.
#[derive(Default)]
struct Identities(SmallVec<[(usize, Arc<Identity>); 2]>);

impl Checks {
    pub const NONE: Self = Self {
        steps: Vec::new(),
        attached: Vec::new(),
        plugins: None,
    };

    pub fn new(policy: &Policy, upstreams: &mut Upstreams, policies: &mut Policies) -> Self {
        let step = |(at, check): (Option<usize>, Check<'_>)| {
            let owner = at.map(|at| &policy.attached[at].policy);
            let step = match check {
                Check::Closed(why) => Step::Closed(why.clone()),
                Check::Guard(Guard::Sources(_)) => Step::Sources(
                    owner
                        .map_or(&policy.guards.sources, |it| &it.sources)
                        .clone()?,
                ),
                Check::Guard(Guard::MaxBodyBytes(bytes)) => Step::MaxBodyBytes(bytes),
                Check::Guard(Guard::PlainHttp(answer)) => Step::PlainHttp(answer),
                Check::Preflight => Step::Preflight,
                Check::RateLimit(limit) => Step::RateLimit(Limit::new(&owner?.id, limit)),
                Check::Authentication => Step::Authentication(at?),
                Check::Claims => Step::Claims(at?),
                Check::Nginx(check) => Step::Nginx(check),
            };
            Some((at, step))
        };
        let steps = policy.checks().into_iter().map(step);
        let compile = |it: &Attached| (it.clone(), policies.compiled(&it.policy, upstreams));
        Self {
            steps: steps
                .map(|it| it.expect("a check's policy has what it checks"))
                .collect(),
            attached: policy.attached.iter().map(compile).collect(),
            plugins: kong::Plugins::new(&policy.plugins),
        }
    }

    /// Whether there is no more to do than the rule's filters.
    pub fn are_none(&self) -> bool {
        self.steps.len() <= 1 && self.attached.is_empty() && self.plugins.is_none()
    }

    pub fn depend_on_listener(&self) -> bool {
        self.attached.iter().any(|(it, _)| it.listeners.is_some())
    }

    /// From the least specific on.
    pub(super) fn policies_on(
        &self,
        listener: Option<&ListenerId>,
    ) -> impl DoubleEndedIterator<Item = &CompiledPolicy> {
        let on_it = self
            .attached
            .iter()
            .filter(move |(it, _)| listener.is_none_or(|id| it.is_on(id)));
        on_it.map(|(_, compiled)| &**compiled)
    }

    /// Ends the request at the first check that it fails. A check may wait, and may edit the request.
    pub async fn run(
        &self,
        visit: &mut Visit<'_>,
        filters: Option<&Arc<Filters>>,
        mut located: Option<(&Location, &mut State)>,
    ) -> Result<(), Reply> {
        // Even where a policy leaves this path or listener out, its backend believes these.
        for (_, policy) in &self.attached {
            headers::remove_spellings(&mut visit.request.head, &policy.identity_headers);
        }
        let mut identities = Identities::default();
        for (owner, step) in &self.steps {
            if owner.is_some_and(|at| !self.covers(at, visit)) {
                continue;
            }
            match step {
                Step::Closed(why) => return Err(Reason::FailedClosed.with(why).into()),
                Step::Sources(sources) if sources.admit(visit.request.facts.sender) => {}
                Step::Sources(_) => return Err(Reason::SourceDenied.into()),
                Step::MaxBodyBytes(limit) => body_size::check(*limit, visit.request)?,
                Step::PlainHttp(answer) => {
                    plain_http::check(*answer, visit.request).map_err(|reply| match &located {
                        Some((location, state)) => location.to_https(reply, visit.request, state),
                        None => reply,
                    })?
                }
                Step::Nginx(check) => {
                    let (location, state) = located.as_mut().ok_or(Reason::ScriptFailed)?;
                    location.check(*check, visit, state).await?;
                    if state.needs_new_match() {
                        return Ok(());
                    }
                }
                Step::Preflight => {
                    if let Some(filters) = filters {
                        filters.enter(visit.request, visit.response)?;
                    }
                }
                Step::RateLimit(limit) => {
                    limit
                        .check(visit, identities.for_policy(*owner).last())
                        .await?
                }
                Step::Authentication(at) => {
                    let identity =
                        authentication::authenticate(&self.attached[*at].1, visit).await?;
                    identities.0.push((*at, identity));
                }
                Step::Claims(at) => {
                    let required = &self.attached[*at].1.declared.required_claims;
                    if !identities
                        .for_policy(*owner)
                        .any(|it| it.has_claims(required))
                    {
                        return Err(Reason::Forbidden.with("a required claim is lacking").into());
                    }
                }
            }
        }
        match &self.plugins {
            Some(plugins) => Box::pin(plugins.run(visit)).await,
            None => Ok(()),
        }
    }

    fn covers(&self, at: usize, visit: &Visit<'_>) -> bool {
        let (attached, _) = &self.attached[at];
        visit.listener.is_none_or(|id| attached.is_on(id))
            && attached.policy.guards_path(visit.request.path())
    }

    pub(super) fn admit_stream(
        &self,
        listener: &ListenerId,
        client: IpAddr,
    ) -> Result<(), ProxyError> {
        for CompiledPolicy { declared, .. } in self.policies_on(Some(listener)) {
            if declared
                .sources
                .as_ref()
                .is_some_and(|it| !it.admit(client))
            {
                return Err(Reason::SourceDenied.into());
            }
            if declared.closes_streams() {
                let why = format!("{} cannot be applied to a connection", declared.origin);
                return Err(Reason::FailedClosed.with(&why));
            }
        }
        match &self.plugins {
            Some(plugins) if !plugins.admit_stream(client) => Err(Reason::SourceDenied.into()),
            _ => Ok(()),
        }
    }
}

impl Identities {
    /// The policy's own, or those of the others if it authenticates nobody itself.
    fn for_policy(&self, policy: Option<usize>) -> impl Iterator<Item = &Identity> {
        let has_own = self.0.iter().any(|(at, _)| Some(*at) == policy);
        let counted = self
            .0
            .iter()
            .filter(move |(at, _)| !has_own || Some(*at) == policy);
        counted.map(|(_, identity)| &**identity)
    }
}
