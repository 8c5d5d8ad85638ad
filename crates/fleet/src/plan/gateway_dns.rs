//! GatewayDNS: each selected member's gateway, under a wildcard name in every member.

use serde_json::json;
use tombolo_api::keys::DNS_HOSTNAME;

use super::planner::{Planner, Wait};
use super::slices;
use super::status::{self, READY};
use crate::kinds::Feed;
use crate::member::Member;
use crate::object::{Key, Object};
use crate::spec::{self, GatewayDnsSpec};
use crate::world::Place;
use crate::write::Address;
use crate::{Fault, keys};

pub(super) fn plan(cx: &mut Planner<'_>, key: &Key, owner: &str) -> bool {
    let address = Address::on_hub(Feed::GatewayDns, key);
    let (Ok(object), Ok(siblings)) = (
        cx.get(&address),
        cx.group(&Place::Hub, Feed::GatewayDns, &key.namespace),
    ) else {
        return true;
    };
    let object = object.filter(|object| !object.is_deleting);
    let members = cx.members(&key.namespace);
    let mut wanted = Vec::new();
    let mut unknown = Vec::new();
    let mut waits = Vec::new();
    for (member, member_state) in &members {
        let Some(object) = object.filter(|object| selects(object, &member_state.member)) else {
            continue;
        };
        let hostname = format!(
            "*.gateway.{}.{}.clusters.{}",
            member.name, key.namespace, cx.world.options.domain_suffix
        );
        let oldest = siblings
            .iter()
            .filter(|it| !it.is_deleting && selects(it, &member_state.member))
            .min_by_key(|it| (it.created, &it.key));
        let found = match oldest.filter(|oldest| oldest.key != *key) {
            Some(oldest) => Ok(Err(Fault::new(
                "Conflict",
                format!("the older GatewayDNS {} selects it too", oldest.key.name),
            ))),
            None => gateway(cx, member, object),
        };
        match found {
            Ok(Ok(endpoints)) => {
                let annotations =
                    json!({ DNS_HOSTNAME: hostname, keys::GATEWAY_DNS_REF: key.to_string() });
                wanted.extend(slices::render(
                    &format!("{}-{}-gateway", key.namespace, member.name),
                    &annotations,
                    &endpoints,
                ));
            }
            Ok(Err(fault)) => waits.push((member.name.as_str(), fault.into())),
            Err(wait) => {
                unknown.push(hostname);
                waits.push((member.name.as_str(), wait));
            }
        }
    }
    let selects_none = wanted.is_empty() && waits.is_empty();
    let are_removals_final = cx.are_removals_final(&key.namespace);
    let mut has_slices = false;
    let stays = |slice: &Object| {
        !are_removals_final
            || slice
                .annotations
                .get(DNS_HOSTNAME)
                .is_some_and(|name| unknown.contains(name))
    };
    for (member, _) in &members {
        has_slices |= slices::existing(cx, member, owner).is_ok_and(|slices| !slices.is_empty());
        waits.extend(
            slices::publish(cx, member, owner, &wanted, stays)
                .err()
                .map(|wait| (member.name.as_str(), wait)),
        );
    }
    let Some(object) = object else {
        return has_slices;
    };
    waits.dedup();
    let verdict = if selects_none {
        Err(Fault::new(
            "NoMembers",
            "spec.clusterSelector matches no member of this namespace",
        )
        .into())
    } else {
        status::verdict(waits.iter().map(|(member, wait)| (*member, wait)))
    };
    if let Some(ready) = status::settled(&verdict, READY, "Published", "Every member has the names")
    {
        let conditions = status::conditions(cx, Some(object), [ready]);
        cx.set_status(&address, object, json!({ "conditions": conditions }));
    }
    true
}

fn selects(object: &Object, member: &Member) -> bool {
    let selector = spec::read::<GatewayDnsSpec>(object).cluster_selector;
    selector.is_absent()
        || selector
            .parse()
            .is_ok_and(|selector| selector.matches(&member.labels))
}

/// The outer error means that we cannot tell, and the inner that there is no gateway.
fn gateway(
    cx: &mut Planner<'_>,
    member: &Key,
    object: &Object,
) -> Result<Result<slices::Endpoints, Fault>, Wait> {
    let spec: GatewayDnsSpec = spec::read(object);
    let parts = spec.service.split_once('/');
    let (namespace, name) =
        parts.ok_or_else(|| Fault::new("Invalid", "spec.service must be NAMESPACE/NAME"))?;
    let key = Key::new(namespace, name);
    let Some(service) = cx.get(&Address::on(member, Feed::Services, &key))? else {
        return Ok(Err(Fault::new(
            "ServiceNotFound",
            format!("there is no Service {key}"),
        )));
    };
    let endpoints = slices::load_balancer(service.status());
    if endpoints.is_empty() || service.spec()["type"] != "LoadBalancer" {
        return Ok(Err(Fault::new(
            "NoLoadBalancer",
            format!("Service {key} has no load balancer"),
        )));
    }
    Ok(Ok(endpoints))
}
