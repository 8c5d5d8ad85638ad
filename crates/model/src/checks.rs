//! The order in which a request meets the guards and limits of a rule, whichever objects they came from.

use crate::{Attached, Guard, LimitKey, Policy, RateLimit, Str, TrafficPolicy, nginx};

#[derive(Clone, Copy, Debug)]
pub enum Check<'a> {
    /// The policy cannot be applied, for this reason.
    Closed(&'a Str),
    Guard(Guard<'a>),
    /// The place of the rule's CORS filter, as a preflight carries no credentials.
    Preflight,
    RateLimit(&'a RateLimit),
    Authentication,
    Claims,
    Nginx(nginx::Check),
}

impl Policy {
    /// Each with the position in `attached` of the policy that it came from, unless it is the rule's own.
    pub fn checks(&self) -> Vec<(Option<usize>, Check<'_>)> {
        let own = self
            .guards
            .in_order()
            .map(Check::Guard)
            .chain([Check::Preflight])
            .chain(
                self.nginx
                    .iter()
                    .flat_map(|_| nginx::Location::CHECKS.map(Check::Nginx)),
            );
        let mut all: Vec<_> = own.map(|check| (None, check)).collect();
        for (at, Attached { policy, .. }) in self.attached.iter().enumerate() {
            all.extend(policy.checks().map(|check| (Some(at), check)));
        }
        // Stable, so that within a stage the platform's policy comes before a team's.
        all.sort_by_key(|(_, check)| check.stage());
        all
    }
}

impl TrafficPolicy {
    fn checks(&self) -> impl Iterator<Item = Check<'_>> {
        let Self {
            failure,
            sources,
            max_body_bytes,
            authentication,
            required_claims,
            rate_limits,
            // These say which policy it is, and where its checks apply.
            revision: _,
            origin: _,
            id: _,
            except_paths: _,
            // These refuse nothing.
            identity_header: _,
            session: _,
            error_pages: _,
            compression: _,
            forward_path: _,
            unread_credentials: _,
        } = self;
        [
            failure.as_ref().map(Check::Closed),
            sources
                .as_deref()
                .map(|it| Check::Guard(Guard::Sources(it))),
            max_body_bytes.map(|it| Check::Guard(Guard::MaxBodyBytes(it))),
            (!authentication.is_empty()).then_some(Check::Authentication),
            (!required_claims.is_empty()).then_some(Check::Claims),
        ]
        .into_iter()
        .flatten()
        .chain(rate_limits.iter().map(Check::RateLimit))
    }
}

impl Check<'_> {
    fn stage(&self) -> u8 {
        match self {
            // First, so that a client that is kept out learns nothing else.
            Self::Guard(Guard::Sources(_)) => 0,
            Self::Closed(_) => 1,
            Self::Nginx(nginx::Check::Client) => 2,
            Self::Guard(Guard::MaxBodyBytes(_)) => 3,
            // A snippet may treat plain HTTP in its own way.
            Self::Nginx(nginx::Check::Script) => 4,
            // Before a browser is asked for a password.
            Self::Guard(Guard::PlainHttp(_)) => 5,
            Self::Preflight => 6,
            // Before any work is spent on guesses.
            Self::RateLimit(limit) if limit.by == LimitKey::Address => 7,
            Self::Nginx(nginx::Check::Limits) => 7,
            Self::Authentication => 8,
            // After the platform's, which may read the header that a password's check removes.
            Self::Nginx(nginx::Check::Access) => 9,
            Self::Claims => 10,
            // Last, so that strangers cannot spend what users share.
            Self::RateLimit(_) => 11,
        }
    }
}
