//! One listener: its protocol, the routes it takes, and its certificates.

use std::sync::Arc;

use tombolo_api::gateway::{self as api, Gateway, Namespaces, TlsMode, ValidationMode};
use tombolo_api::{Kind, ObjectRef, Record, Str};
use tombolo_model::{
    Certificate, ClientValidation, Feature, ListenerId, ListenerSettings, Protocol, Transport,
};

use crate::certificates;
use crate::engine::Context;
use crate::fault::Fault;
use crate::references::origin;

#[derive(Clone, PartialEq)]
pub(crate) struct Listener {
    /// The Gateway, ListenerSet or Ingress class that declares it.
    pub owner: ObjectRef,
    pub name: Str,
    pub port: u16,
    /// Unset for a protocol that we do not know.
    pub protocol: Option<Protocol>,
    pub hostname: Option<Str>,
    pub kinds: Vec<Kind>,
    pub namespaces: Namespaces,
    pub certificates: Vec<Arc<Certificate>>,
    pub client_validation: Option<ClientValidation>,
    pub settings: Option<Arc<ListenerSettings>>,
    /// Why it is not accepted.
    pub rejection: Option<Fault>,
    pub is_conflicted: bool,
    /// The references that do not resolve.
    pub unresolved: Option<Fault>,
    /// Whether too few of its references resolve for it to serve.
    pub is_incomplete: bool,
}

impl Listener {
    pub fn new(owner: &ObjectRef, name: &str, port: u16, protocol: Option<Protocol>) -> Self {
        Self {
            owner: owner.clone(),
            name: name.into(),
            port,
            protocol,
            hostname: None,
            kinds: Vec::new(),
            namespaces: Namespaces::default(),
            certificates: Vec::new(),
            client_validation: None,
            settings: None,
            rejection: None,
            is_conflicted: false,
            unresolved: None,
            is_incomplete: false,
        }
    }

    pub(super) fn resolve(
        cx: &mut Context<'_>,
        gateway: &Record<Gateway>,
        owner: &ObjectRef,
        declared: &api::Listener,
    ) -> Self {
        let mut listener = Self {
            hostname: declared.hostname.clone(),
            namespaces: declared.allowed_routes.namespaces.clone(),
            ..Self::new(owner, &declared.name, declared.port, protocol(declared))
        };
        let Some(protocol) = listener.protocol else {
            let message = format!(
                "{:?} is not supported; use HTTP, HTTPS, TLS, TCP or UDP",
                declared.protocol
            );
            listener.rejection = Some(Fault::new("UnsupportedProtocol", message).at("protocol"));
            return listener;
        };
        let mut faults = Vec::new();
        if matches!(protocol, Protocol::Https | Protocol::TlsTerminate) {
            listener.load_certificates(cx, declared, &mut faults);
            listener.load_client_validation(cx, gateway, &mut faults);
        }
        listener.choose_kinds(protocol, declared, &mut faults);
        listener.unresolved = Fault::join(faults);
        listener
    }

    pub fn id(&self) -> ListenerId {
        ListenerId {
            owner: origin(&self.owner),
            name: self.name.clone(),
        }
    }

    /// The port as clients see it, for a protocol that we know.
    pub fn front(&self) -> Option<(Transport, u16)> {
        Some((self.protocol?.transport(), self.port))
    }

    pub fn is_valid(&self) -> bool {
        self.rejection.is_none() && !self.is_incomplete
    }

    fn load_certificates(
        &mut self,
        cx: &mut Context<'_>,
        declared: &api::Listener,
        faults: &mut Vec<Fault>,
    ) {
        let references = declared
            .tls
            .as_ref()
            .map_or(&[][..], |tls| &tls.certificate_refs);
        for (at, to) in references.iter().enumerate() {
            match certificates::resolve(cx, &self.owner, &to.into(), "InvalidCertificateRef") {
                Ok(certificate) => self.certificates.push(certificate),
                Err(fault) => faults.push(fault.at(format_args!("tls.certificateRefs[{at}]"))),
            }
        }
        if references.is_empty() {
            faults.push(
                Fault::new("InvalidCertificateRef", "name a TLS Secret").at("tls.certificateRefs"),
            );
        }
        self.is_incomplete |= self.certificates.is_empty();
    }

    fn load_client_validation(
        &mut self,
        cx: &mut Context<'_>,
        gateway: &Record<Gateway>,
        faults: &mut Vec<Fault>,
    ) {
        let Some(validation) = gateway
            .tls
            .frontend
            .as_ref()
            .and_then(|frontend| frontend.on_port(self.port))
        else {
            return;
        };
        let references = validation.ca_certificate_refs.iter().cloned();
        let (authorities, unresolved) =
            certificates::authorities(cx, &gateway.meta.id, references, "InvalidCACertificateKind");
        faults.extend(
            unresolved
                .into_iter()
                .map(|fault| fault.at("spec.tls.frontend")),
        );
        let insecure_fallback = validation.mode == ValidationMode::AllowInsecureFallback;
        self.client_validation = authorities.map(|authorities| ClientValidation {
            authorities,
            insecure_fallback,
        });
        if self.client_validation.is_none() {
            self.rejection = Some(
                Fault::new("NoValidCACertificate", "no CA certificate resolves")
                    .at("spec.tls.frontend"),
            );
        } else if let Err(why) = cx.config.data_plane().supports(Feature::ClientCertificates) {
            self.rejection = Some(Fault::new("UnsupportedValue", why).at("spec.tls.frontend"));
        }
    }

    fn choose_kinds(
        &mut self,
        protocol: Protocol,
        declared: &api::Listener,
        faults: &mut Vec<Fault>,
    ) {
        let carried: &[Kind] = match protocol {
            Protocol::Http | Protocol::Https => &[Kind::HttpRoute, Kind::GrpcRoute],
            Protocol::TlsPassthrough | Protocol::TlsTerminate => &[Kind::TlsRoute],
            Protocol::Tcp => &[Kind::TcpRoute],
            Protocol::Udp => &[Kind::UdpRoute],
        };
        let wanted = &declared.allowed_routes.kinds;
        let is_wanted = |kind: &Kind| {
            wanted.is_empty()
                || wanted
                    .iter()
                    .any(|entry| kind.is(&entry.group, &entry.kind))
        };
        self.kinds = carried.iter().copied().filter(is_wanted).collect();
        for entry in wanted.iter().filter(|entry| {
            !carried
                .iter()
                .any(|kind| kind.is(&entry.group, &entry.kind))
        }) {
            let message = format!(
                "{} listeners cannot carry {:?}",
                declared.protocol, entry.kind
            );
            faults.push(Fault::new("InvalidRouteKinds", message).at("allowedRoutes.kinds"));
        }
        self.is_incomplete |= self.kinds.is_empty();
    }
}

fn protocol(declared: &api::Listener) -> Option<Protocol> {
    let passes_through = declared
        .tls
        .as_ref()
        .is_some_and(|tls| tls.mode == TlsMode::Passthrough);
    Some(match declared.protocol.as_str() {
        "HTTP" => Protocol::Http,
        "HTTPS" => Protocol::Https,
        "TLS" if passes_through => Protocol::TlsPassthrough,
        "TLS" => Protocol::TlsTerminate,
        "TCP" => Protocol::Tcp,
        "UDP" => Protocol::Udp,
        _ => return None,
    })
}
