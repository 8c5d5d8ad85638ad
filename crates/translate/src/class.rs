//! GatewayClasses: which are ours, and which one of each controller name is active.

use tombolo_api::gateway::GatewayClass;
use tombolo_api::status::condition::{ACCEPTED, ACTIVE};
use tombolo_api::status::{Body, Condition};
use tombolo_api::{Kind, ObjectRef, Str};

use crate::engine::{Context, Topic};
use crate::exposure::foreign_parameters;
use crate::exposure::settings::ServiceSettings;
use crate::fault::{Fault, unless};

/// Sorted, as the specification asks.
const FEATURES: &[&str] = &[
    "BackendTLSPolicy",
    "BackendTLSPolicySANValidation",
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayBackendClientCertificate",
    "GatewayFrontendClientCertificateValidation",
    "GatewayFrontendClientCertificateValidationInsecureFallback",
    "GatewayHTTPListenerIsolation",
    "GatewayHTTPSListenerDetectMisdirectedRequests",
    "GatewayInfrastructurePropagation",
    "GatewayPort8080",
    "GatewayStaticAddresses",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteCORS",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestMirror",
    "HTTPRouteRequestMultipleMirrors",
    "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteRetry",
    "HTTPRouteRetryBackendTimeout",
    "HTTPRouteRetryConnectionError",
    "HTTPRouteSchemeRedirect",
    "ListenerSet",
    "ReferenceGrant",
    "TCPRoute",
    "TLSRoute",
    "TLSRouteModeMixed",
    "TLSRouteModeTerminate",
    "UDPRoute",
];

/// A class of ours, as its Gateways see it.
#[derive(PartialEq)]
pub(crate) struct Class {
    pub controller: Str,
    pub settings: Result<ServiceSettings, Fault>,
    /// Why its Gateways are not served.
    pub idle: Option<Fault>,
}

pub(crate) fn translate(cx: &mut Context<'_>, id: &ObjectRef) {
    let ours = &cx.config.controller_names;
    let Some(class) = cx
        .get::<GatewayClass>(id)
        .filter(|class| ours.contains(&class.controller_name))
    else {
        return;
    };
    let parameters = class.parameters_ref.as_ref();
    let namespace = &cx.config.namespace;
    foreign_parameters::report(cx, id, "spec.parametersRef", parameters, namespace);
    let settings = settings(cx, class);
    let peers = cx.all::<GatewayClass>(Topic::All(Kind::GatewayClass));
    let active = peers
        .filter(|peer| peer.controller_name == class.controller_name && !peer.meta.deleting)
        .filter(|peer| self::settings(cx, peer).is_ok())
        .min_by_key(|peer| peer.meta.age());
    let inactive = match active.map(|active| &active.meta.id) {
        Some(active) if active == id => None,
        Some(active) => Some(format!(
            "{active} is the active class of {}",
            class.controller_name
        )),
        None => Some(format!("no class of {} is active", class.controller_name)),
    };
    let conditions = vec![
        unless(
            settings.as_ref().err(),
            ACCEPTED,
            "The class is handled by tombolo",
        ),
        match &inactive {
            None => Condition::ok(
                ACTIVE,
                "This is the oldest accepted class of its controller",
            ),
            Some(why) => Condition::new(ACTIVE, false, "Inactive", why.clone()),
        },
    ];
    cx.set_status(
        &class.meta,
        Body::Class {
            conditions,
            features: FEATURES,
        },
    );
    let idle = inactive
        .filter(|_| !cx.config.serve_inactive_classes)
        .map(|why| {
            Fault::new(
                "Inactive",
                format!(
                    "{id} is inactive: {why}; use that class, or run with --serve-inactive-classes"
                ),
            )
        });
    cx.derive(Class {
        controller: class.controller_name.clone(),
        settings,
        idle,
    });
}

fn settings(cx: &mut Context<'_>, class: &GatewayClass) -> Result<ServiceSettings, Fault> {
    let namespace = &cx.config.namespace;
    ServiceSettings::default()
        .overlay(cx, class.parameters_ref.as_ref(), namespace)
        .map_err(|fault| fault.at("spec.parametersRef"))
}
