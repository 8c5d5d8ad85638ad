//! The servers that a policy may have the proxy call.

use http::Uri;
use tombolo_api::gateway::BackendTlsPolicy;
use tombolo_api::ingress::Port;
use tombolo_api::traffic_policy::ServiceRef;
use tombolo_api::{Kind, ObjectRef, Str};
use tombolo_model::{Callout, Transport, UpstreamId};

use super::invalid;
use crate::engine::{Context, Topic};
use crate::fault::Fault;
use crate::references::permitted;
use crate::route::backends;

const NOT_PERMITTED: &str = "RefNotPermitted";

pub(super) fn service(
    cx: &mut Context<'_>,
    policy: &ObjectRef,
    to: &ServiceRef,
) -> Result<UpstreamId, Fault> {
    let namespace = to
        .namespace
        .as_ref()
        .map_or(policy.namespace.clone(), Str::from);
    let host = format!("{}.{namespace}.svc", to.name);
    let allowed = &cx.config.allowed_callouts;
    let id = if allowed.has_host(&host) || allowed.has_host(&format!("{host}.cluster.local")) {
        ObjectRef::new(Kind::Service, namespace, &to.name)
    } else {
        permitted(
            cx,
            policy,
            Kind::Service,
            Some(&namespace),
            &to.name.as_str().into(),
        )
        .map_err(|fault| {
            fault.map_message(|why| format!("{why}, or run with --allow-callout={host}"))
        })?
    };
    backends::service(cx, &id, &Port::Number(to.port), Transport::Tcp)
}

pub(super) fn url(cx: &mut Context<'_>, policy: &ObjectRef, text: &str) -> Result<Callout, Fault> {
    let url = absolute(text)?;
    let is_secure = url.scheme_str() == Some("https");
    let host = url.host().unwrap_or_default().to_ascii_lowercase();
    let port = url.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
    let service = callee(cx, policy, &host, port)?;
    if let Some(id) = service
        .as_ref()
        .filter(|_| is_secure)
        .map(|it| crate::object_ref(&it.service))
        && cx
            .all::<BackendTlsPolicy>(Topic::TlsPoliciesOf(id.clone()))
            .next()
            .is_none()
    {
        let why = format!("{id} needs a BackendTLSPolicy, by which its certificate is checked");
        return Err(Fault::new(NOT_PERMITTED, why));
    }
    Ok(Callout {
        url: text.into(),
        service,
    })
}

/// The Service that a host in lower case names, or nothing for an outside host that may be called.
pub(crate) fn callee(
    cx: &mut Context<'_>,
    from: &ObjectRef,
    host: &str,
    port: u16,
) -> Result<Option<UpstreamId>, Fault> {
    let address = host.trim_matches(['[', ']']).parse().ok();
    let labels: Vec<&str> = host.trim_end_matches('.').split('.').collect();
    let (name, namespace) = match labels[..] {
        [name] if name != "localhost" && address.is_none() => (name, None),
        [name, namespace, "svc"] | [name, namespace, "svc", "cluster", "local"] => {
            (name, Some(namespace))
        }
        _ => {
            let allowed = &cx.config.allowed_callouts;
            if let Some(Err(why)) = address.map(|it| allowed.check_address(it)) {
                return Err(Fault::new(NOT_PERMITTED, format!("{host} {why}")));
            }
            if !allowed.has_host(host) {
                let why =
                    format!("{host} is no Service; to call it, run with --allow-callout={host}");
                return Err(Fault::new(NOT_PERMITTED, why));
            }
            return Ok(None);
        }
    };
    let to = ServiceRef {
        name: name.to_owned(),
        namespace: namespace.map(str::to_owned),
        port,
    };
    service(cx, from, &to).map(Some)
}

pub(crate) fn absolute(text: &str) -> Result<Uri, Fault> {
    let is_fit = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|it| !it.as_str().contains('@'))
    };
    let url = text.parse().ok().filter(is_fit);
    url.ok_or_else(|| {
        invalid("must be a URL that starts with https:// or http://, and has no password")
    })
}
