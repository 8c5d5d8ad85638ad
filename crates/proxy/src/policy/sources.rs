//! Which addresses may use a rule.

use ipnet::IpNet;
use tombolo_model::Sources;

use crate::message::{Reason, Reply, Request};

pub(super) fn check(Sources { allow, deny }: &Sources, request: &Request) -> Result<(), Reply> {
    let sender = request.facts.sender;
    let is_among = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&sender));
    if is_among(deny) || !allow.as_deref().is_none_or(is_among) {
        return Err(Reason::SourceDenied.into());
    }
    Ok(())
}
