//! The units of work.

use tombolo_api::{Invalid, Kind, Object, ObjectRef, Str};
use tombolo_model::UpstreamId;

use super::Context;
use crate::{
    Config, backend_tls, certificates, class, dns, exposure, gateway, nginx, peers, route,
    upstream, upstream_policy,
};

/// A unit reads only the results of variants above its own, so one pass in this order settles
/// everything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unit {
    Invalid(ObjectRef),
    Certificate(ObjectRef),
    /// This cluster and its peers.
    Peering,
    PeerStatus(ObjectRef),
    Class(ObjectRef),
    /// ingress-nginx's ConfigMap.
    NginxController,
    /// A Gateway, or the implicit one of an Ingress class.
    Gateway(ObjectRef),
    /// A ListenerSet's listeners as it declares them.
    DeclaredSet(ObjectRef),
    /// Which listeners of a Gateway's ListenerSets lose to others.
    Conflicts(ObjectRef),
    /// A ListenerSet's listeners after that.
    SettledSet(ObjectRef),
    /// A TrafficPolicy with its references resolved.
    Policy(ObjectRef),
    /// The part of a Gateway, ListenerSet or Ingress class that routes depend on.
    Parent(ObjectRef),
    Bindings,
    Exposure(ObjectRef),
    /// Where a Gateway listens that shares an Ingress class's address.
    SharedExposure(ObjectRef),
    SetExposure(ObjectRef),
    /// The route of one entry of a stream ConfigMap.
    StreamPort(ObjectRef),
    DefaultBackend(ObjectRef),
    Route(ObjectRef),
    /// What an Ingress asks for its whole hosts.
    HostPart(ObjectRef),
    /// What all those of a class ask for one host.
    Host(Str, Option<Str>),
    Ingress(ObjectRef),
    /// Asks for the upstreams that peers may call.
    FleetService(ObjectRef),
    Upstream(UpstreamId),
    /// Which routes take requests for this host from a guarded rule.
    Overlaps(Option<Str>),
    SetStatus(ObjectRef),
    GatewayStatus(ObjectRef),
    Consumer(ObjectRef),
    /// Which consumers lose a credential with this digest to an older one.
    Claims(u64),
    PolicyStatus(ObjectRef),
    BackendPolicyStatus(ObjectRef),
    TlsPolicyStatus(ObjectRef),
    UpstreamPolicyStatus(ObjectRef),
    FacadeStatus(ObjectRef),
    Kong,
    Import(ObjectRef),
    /// The number is a digest of the name. Names that ran in order would leave the Model's tree
    /// half empty.
    DnsName(u32, Str),
    FleetServiceStatus(ObjectRef),
}

impl Unit {
    pub(super) fn run(&self, cx: &mut Context<'_>) {
        match self {
            Self::Invalid(id) => report_invalid(cx, id),
            Self::Certificate(id) => certificates::translate(cx, id),
            Self::Class(id) => class::translate(cx, id),
            Self::Gateway(id) => gateway::translate(cx, id),
            Self::DeclaredSet(id) => gateway::set::declare(cx, id),
            Self::Conflicts(id) => gateway::conflicts::translate(cx, id),
            Self::SettledSet(id) => gateway::set::settle(cx, id),
            Self::Overlaps(host) => route::overlaps::translate(cx, host.as_ref()),
            Self::Parent(id) => gateway::parent::translate(cx, id),
            Self::Bindings => exposure::bindings::translate(cx),
            Self::Exposure(id) => exposure::translate(cx, id),
            Self::SharedExposure(id) => exposure::shared::translate(cx, id),
            Self::StreamPort(id) => route::stream_port::translate(cx, id),
            Self::DefaultBackend(_) => route::default_backend::translate(cx),
            Self::SetExposure(id) => exposure::translate_set(cx, id),
            Self::Route(id) => route::translate(cx, id),
            Self::NginxController => nginx::controller::translate(cx),
            Self::HostPart(id) => _ = nginx::host::translate_part(cx, id),
            Self::Host(class, name) => nginx::host::translate(cx, class, name.as_ref()),
            Self::Ingress(id) => route::ingress::translate(cx, id),
            Self::Upstream(id) => upstream::translate(cx, id),
            Self::GatewayStatus(id) => gateway::status::gateway(cx, id),
            Self::SetStatus(id) => gateway::status::listener_set(cx, id),
            Self::Policy(id) => crate::policy::translate(cx, id),
            Self::PolicyStatus(id) => crate::policy::status::translate(cx, id),
            Self::BackendPolicyStatus(id) => crate::backend_traffic::status(cx, id),
            Self::Consumer(id) => crate::kong::consumers::translate(cx, id),
            Self::Claims(digest) => crate::kong::consumers::report_duplicates(cx, *digest),
            Self::TlsPolicyStatus(id) => backend_tls::status(cx, id),
            Self::UpstreamPolicyStatus(id) => upstream_policy::status(cx, id),
            Self::FacadeStatus(id) => upstream::facade_status(cx, id),
            Self::Peering => peers::translate(cx),
            Self::PeerStatus(id) => peers::status(cx, id),
            Self::FleetService(id) => peers::service::translate(cx, id),
            Self::FleetServiceStatus(id) => peers::service_status::translate(cx, id),
            Self::Kong => crate::kong::translate(cx),
            Self::Import(id) => crate::imports::translate(cx, id),
            Self::DnsName(_, name) => dns::translate(cx, name),
        }
    }

    /// The units that exist with no object at all.
    pub(super) fn initial(config: &Config) -> impl Iterator<Item = Self> {
        let classes = config
            .ingress_classes
            .iter()
            .map(|name| ObjectRef::global(Kind::IngressClass, name));
        classes
            .flat_map(|id| {
                [Self::Gateway, Self::Parent, Self::Exposure].map(|unit| unit(id.clone()))
            })
            .chain(route::default_backend::subject(config).map(Self::DefaultBackend))
            .chain([Self::Bindings, Self::Kong])
            .chain(config.peers.iter().map(|_| Self::Peering))
            .chain(
                config
                    .nginx
                    .config_map
                    .iter()
                    .map(|_| Self::NginxController),
            )
    }

    /// The units whose subject is this object. They run whenever it changes.
    pub(super) fn about(object: &Object) -> impl Iterator<Item = Self> {
        let units: &[fn(ObjectRef) -> Self] = match object {
            Object::Invalid(_) => &[Self::Invalid],
            Object::Secret(_) | Object::OpaqueSecret(_) => &[Self::Certificate],
            Object::GatewayClass(_) => &[Self::Class],
            Object::Gateway(_) => &[
                Self::Gateway,
                Self::Parent,
                Self::Exposure,
                Self::SharedExposure,
                Self::GatewayStatus,
            ],
            Object::IngressClass(_) => &[Self::Gateway],
            Object::ListenerSet(_) => &[
                Self::DeclaredSet,
                Self::SettledSet,
                Self::Parent,
                Self::SetExposure,
                Self::SetStatus,
            ],
            Object::ServiceImport(_) => &[Self::Import],
            Object::Route(_) => &[Self::Route],
            Object::Ingress(it) if nginx::host::may_have_part(it) => {
                &[Self::HostPart, Self::Ingress]
            }
            Object::Ingress(_) => &[Self::Ingress],
            Object::BackendTlsPolicy(_) => &[Self::TlsPolicyStatus],
            Object::TrafficPolicy(_) => &[Self::Policy, Self::PolicyStatus],
            Object::BackendTrafficPolicy(_) => &[Self::BackendPolicyStatus],
            Object::Peer(_) => &[Self::PeerStatus],
            Object::FleetService(_) => &[Self::FleetService, Self::FleetServiceStatus],
            Object::Consumer(_) => &[Self::Consumer],
            Object::UpstreamPolicy(_) => &[Self::UpstreamPolicyStatus],
            Object::ServiceFacade(_) => &[Self::FacadeStatus],
            _ => &[],
        };
        units.iter().map(|unit| unit(object.id().clone()))
    }

    /// The object that the unit writes a status for, and that it adds to the groups it joins.
    pub(super) fn subject(&self) -> Option<&ObjectRef> {
        match self {
            Self::Invalid(id)
            | Self::Certificate(id)
            | Self::Class(id)
            | Self::Gateway(id)
            | Self::DeclaredSet(id)
            | Self::SettledSet(id)
            | Self::Parent(id)
            | Self::Exposure(id)
            | Self::SharedExposure(id)
            | Self::StreamPort(id)
            | Self::DefaultBackend(id)
            | Self::SetExposure(id)
            | Self::Route(id)
            | Self::Import(id)
            | Self::HostPart(id)
            | Self::Ingress(id)
            | Self::GatewayStatus(id)
            | Self::SetStatus(id)
            | Self::Policy(id)
            | Self::PolicyStatus(id)
            | Self::BackendPolicyStatus(id)
            | Self::Consumer(id)
            | Self::TlsPolicyStatus(id)
            | Self::UpstreamPolicyStatus(id)
            | Self::PeerStatus(id)
            | Self::FleetService(id)
            | Self::FleetServiceStatus(id)
            | Self::FacadeStatus(id) => Some(id),
            Self::Bindings
            | Self::Claims(_)
            | Self::Peering
            | Self::NginxController
            | Self::Host(..)
            | Self::Conflicts(_)
            | Self::Overlaps(_)
            | Self::Kong
            | Self::Upstream(_)
            | Self::DnsName(..) => None,
        }
    }
}

fn report_invalid(cx: &mut Context<'_>, id: &ObjectRef) {
    for error in cx
        .get::<Invalid>(id)
        .into_iter()
        .flat_map(|invalid| &invalid.errors)
    {
        cx.error(id, "Invalid", &error.field, &error.message);
    }
}
