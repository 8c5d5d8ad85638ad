//! What a unit can read, and so be woken by.

use tombolo_api::{Kind, Object, ObjectRef, Str, keys, syntax};
use tombolo_model::{ListenerId, Origin, UpstreamId};

use super::Unit;
use crate::Config;
use crate::exposure::Front;
use crate::gateway::conflicts::Family;

/// An object, or a group of objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    Object(ObjectRef),
    /// What the data planes have reported.
    Observed,
    /// Whether Kong has rejected this object.
    Rejection(Origin),
    /// What the proxies report of the links to peers, and of a drain.
    Links,
    /// What any cluster reports of this Service.
    ServiceHealth(ObjectRef),

    // Groups that objects belong to by their own content. Any change to a member touches them.
    /// Kept only for kinds that have few objects.
    All(Kind),
    GrantsIn(Str),
    SlicesOf(ObjectRef),
    TlsPoliciesOf(ObjectRef),
    /// The TrafficPolicies of this namespace that have a target of this name, whatever its kind.
    TrafficPoliciesOf(Str, Str),
    BackendPoliciesOf(ObjectRef),
    /// The consumers and groups that name a plugin so.
    ConsumersNaming(Str),
    /// Other controllers' policies that name this object.
    ForeignPoliciesOf(ObjectRef),
    /// Those that select objects of this kind by their labels.
    ForeignPoliciesSelecting(Kind),
    /// The Services and facades that name a KongUpstreamPolicy.
    Naming(ObjectRef),
    FacadesOf(ObjectRef),
    /// HTTP or gRPC routes, or Ingresses, that declare this hostname.
    Declaring(Kind, Str),
    /// Ingresses that name this class, or none.
    IngressesOf(Option<Str>),
    /// Ingresses with a rule for this host. Kept only where a class shares its address.
    IngressesFor(Str),
    /// Annotated slices, and also the routes that join it. What clusters report of the name touches it too.
    DnsName(Str),

    // Groups that units make their subject join. Only joining and leaving touches them.
    /// Our Gateways and Ingress classes.
    Gateways,
    /// The Gateways that ask for this host on this Ingress class's address.
    Sharing(ObjectRef, Str),
    /// The Ingress class that listens for this entry of a stream ConfigMap.
    StreamPort(ObjectRef),
    /// The routes that a listener has accepted.
    Attached(ListenerId),
    /// The served routes that use an upstream.
    Using(UpstreamId),
    /// The served routes that use any port of a Service or facade.
    RoutesTo(ObjectRef),
    /// Those of them that guard a rule which uses it. Kept only where there are peers.
    GuardedRoutesTo(ObjectRef),
    /// The served routes that run this plugin, where a consumer of this namespace names it too.
    UsingPlugin(Origin, Str),
    /// Our consumers with a credential whose key has this digest.
    Claiming(u64),
    /// The routes with a rule in which this Service disagrees with another on its policy.
    DisputesOver(ObjectRef),
    /// A Gateway and its ListenerSets, where they declare a listener on this port.
    OnPort(ObjectRef, Front, Family),
    /// Those of them that declare this hostname there.
    OnHost(ObjectRef, Front, Family, Option<Str>),
    /// The ListenerSets of a Gateway whose listener on this port is valid.
    ValidOnPort(ObjectRef, Front),
    /// Those that count as attached to it.
    ValidSetsOf(ObjectRef),
    /// The Ingresses of this class that ask for something on all of this host.
    SharingHost(Str, Option<Str>),
    /// The routes that guard some path of this host.
    Guarding(Option<Str>),
    /// Those that guard this very path there.
    GuardingPath(Option<Str>, Str),
    /// Those that guard a path to this Service, on a wildcard host or on any.
    GuardingWidely(Origin),
    /// The routes that may take requests for this host from a guarded one.
    Rivals(Option<Str>),

    // The parents of groups. Only a child's coming or going touches them.
    PortsOf(ObjectRef),
    SharedHostsOf(ObjectRef),
    ValidPortsOf(ObjectRef),
}

impl Topic {
    /// The groups that an object belongs to.
    pub(super) fn groups_of(object: &Object, config: &Config) -> Vec<Self> {
        let id = object.id();
        let service = |name: &Str| id.sibling(Kind::Service, name);
        let policy = |annotations: &tombolo_api::Map| {
            let name = annotations.get(keys::KONG_UPSTREAM_POLICY)?;
            Some(Self::Naming(id.sibling(Kind::KongUpstreamPolicy, name)))
        };
        match object {
            Object::GatewayClass(_)
            | Object::Untranslated(_)
            | Object::Pod(_)
            | Object::Peer(_) => {
                vec![Self::All(id.kind)]
            }
            Object::Plugin(_) if id.kind == Kind::KongClusterPlugin => vec![Self::All(id.kind)],
            Object::ReferenceGrant(_) => vec![Self::GrantsIn(id.namespace.clone())],

            Object::Route(route) if matches!(id.kind, Kind::HttpRoute | Kind::GrpcRoute) => route
                .hostnames
                .iter()
                .map(|hostname| Self::Declaring(id.kind, hostname.clone()))
                .collect(),
            Object::Ingress(ingress) => ingress
                .rules
                .iter()
                .map(|rule| Self::Declaring(id.kind, rule.host.clone().unwrap_or_default()))
                .chain(crate::exposure::shared::held_hosts(ingress, config).map(Self::IngressesFor))
                .chain([Self::IngressesOf(ingress.class.clone())])
                .collect(),
            Object::BackendTlsPolicy(policy) => policy
                .target_refs
                .iter()
                .map(|target| Self::TlsPoliciesOf(service(&target.name)))
                .collect(),
            Object::Invalid(invalid) if id.kind == Kind::BackendTlsPolicy => invalid
                .targets
                .iter()
                .map(|name| Self::TlsPoliciesOf(service(name)))
                .collect(),
            Object::TrafficPolicy(policy) => policy
                .target_refs
                .iter()
                .map(|target| {
                    Self::TrafficPoliciesOf(id.namespace.clone(), target.name.as_str().into())
                })
                .collect(),
            Object::Invalid(invalid) if id.kind == Kind::TrafficPolicy => invalid
                .targets
                .iter()
                .map(|name| Self::TrafficPoliciesOf(id.namespace.clone(), name.clone()))
                .collect(),
            Object::BackendTrafficPolicy(policy) => crate::backend_traffic::targets(policy)
                .map(Self::BackendPoliciesOf)
                .collect(),
            Object::Consumer(consumer) => consumer
                .plugins
                .iter()
                .cloned()
                .map(Self::ConsumersNaming)
                .collect(),
            Object::ConsumerGroup(group) => group
                .plugins
                .iter()
                .cloned()
                .map(Self::ConsumersNaming)
                .collect(),
            Object::ForeignPolicy(policy) => policy
                .targets
                .iter()
                .map(|target| match target.named() {
                    Some(id) => Self::ForeignPoliciesOf(id),
                    None => Self::ForeignPoliciesSelecting(target.kind),
                })
                .collect(),
            Object::Service(service) => policy(&service.annotations).into_iter().collect(),
            Object::ServiceFacade(facade) => policy(&facade.annotations)
                .into_iter()
                .chain([Self::FacadesOf(service(&facade.backend_ref.name))])
                .collect(),
            Object::EndpointSlice(slice) => {
                let counts = config.dns.namespaces.is_empty()
                    || config.dns.namespaces.contains(&id.namespace);
                let name = if counts {
                    slice.dns_name.clone().map(Self::DnsName)
                } else {
                    None
                };
                let imported = slice
                    .extra
                    .as_ref()
                    .and_then(|extra| extra.imported.as_ref());
                let import =
                    imported.map(|of| Self::SlicesOf(id.sibling(Kind::ServiceImport, &of.service)));
                slice
                    .service()
                    .into_iter()
                    .map(|name| Self::SlicesOf(service(name)))
                    .chain(name)
                    .chain(import)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// The unit that exists for this topic's sake. It need not record that it reads it.
    pub(super) fn unit(&self) -> Option<Unit> {
        match self {
            Self::DnsName(name) => Some(Unit::DnsName(
                syntax::digest(name.as_bytes()) as u32,
                name.clone(),
            )),
            Self::StreamPort(id) => Some(Unit::StreamPort(id.clone())),
            Self::Using(id) => Some(Unit::Upstream(id.clone())),
            Self::PortsOf(id) | Self::SharedHostsOf(id) => Some(Unit::Conflicts(id.clone())),
            Self::Claiming(digest) => Some(Unit::Claims(*digest)),
            Self::SharingHost(class, host) => Some(Unit::Host(class.clone(), host.clone())),
            Self::Rivals(host) => Some(Unit::Overlaps(host.clone())),
            _ => None,
        }
    }

    /// The topic that lists this one among its children, and from how many members on.
    pub(super) fn parent(&self) -> Option<(Self, usize)> {
        match self {
            Self::OnPort(gateway, ..) => Some((Self::PortsOf(gateway.clone()), 1)),
            Self::OnHost(gateway, ..) => Some((Self::SharedHostsOf(gateway.clone()), 2)),
            Self::ValidOnPort(gateway, _) => Some((Self::ValidPortsOf(gateway.clone()), 1)),
            _ => None,
        }
    }
}
