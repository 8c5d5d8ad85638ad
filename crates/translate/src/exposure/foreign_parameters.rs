//! Parameters of other controllers' kinds, which stay on a class while both controllers run.
//!
//! They are not read. As they may be what keeps a load balancer private, a Gateway gets none until a
//! ConfigMap of the same name says what it should be.

use tombolo_api::core::ConfigMap;
use tombolo_api::gateway::Reference;
use tombolo_api::{Kind, ObjectRef, Str};

use crate::engine::Context;

const KINDS: [(&str, &str); 4] = [
    ("gateway.envoyproxy.io", "EnvoyProxy"),
    ("gateway.kgateway.dev", "GatewayParameters"),
    ("gateway.nginx.org", "NginxProxy"),
    ("gateway-operator.konghq.com", "GatewayConfiguration"),
];

/// The ConfigMap that takes the place of such parameters. `None` if they are of no such kind.
pub(super) fn stand_in(to: &Reference, namespace: &Str) -> Option<ObjectRef> {
    KINDS
        .contains(&(to.group.as_str(), to.kind.as_str()))
        .then(|| ObjectRef::new(Kind::ConfigMap, namespace, &to.name))
}

/// Warns `owner` while its parameters are of such a kind, and nothing takes their place.
pub(crate) fn report(
    cx: &mut Context<'_>,
    owner: &ObjectRef,
    field: &str,
    to: Option<&Reference>,
    namespace: &Str,
) {
    if let Some(to) = to
        && let Some(id) = stand_in(to, namespace)
        && cx.get::<ConfigMap>(&id).is_none()
    {
        let message = format_args!(
            "tombolo reads no {}, so Services are of the type ClusterIP; \
             for a load balancer, create {id} with its settings",
            to.kind
        );
        cx.warn(owner, "IgnoredParameters", field, message);
    }
}
