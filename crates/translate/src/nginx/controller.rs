//! The controller's ConfigMap.

use std::sync::Arc;
use std::time::Duration;

use tombolo_api::core::ConfigMap;
use tombolo_api::{ObjectRef, Str};
use tombolo_model::nginx::Global;
use tombolo_model::{DataPlane, IoTimeouts, ListenerSettings};

use super::declared::{Auth, Declared};
use super::keys;
use super::snippet::Snippet;
use crate::annotations::nginx::Risk;
use crate::engine::Context;
use crate::references::missing;

const REASON: &str = "InvalidConfigMap";
const ACME_CHALLENGES: &str = "/.well-known/acme-challenge";

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Controller {
    /// Why every request of an nginx-like class must fail.
    pub closure: Option<Str>,
    /// What an Ingress's annotations start from.
    pub defaults: Declared,
    pub global: Arc<Global>,
    pub listener: Arc<ListenerSettings>,
    pub global_auth: Auth,
    pub server_snippet: Option<Snippet>,
    pub location_snippet: Option<Snippet>,

    pub allows_snippets: bool,
    pub allows_other_namespaces: bool,
    pub retries_any_method: bool,
    pub most_risk: Risk,
    pub blocked_words: Vec<Str>,
    pub allowed_response_headers: Vec<Str>,
    /// The starts of Ingresses' paths.
    pub paths_without_auth: Vec<Str>,
    pub paths_without_redirect: Vec<Str>,
}

/// This is the one unit that remembers: settings that have been good outlast a bad edit, since an edit
/// must neither open every Ingress nor close them all.
pub(crate) fn translate(cx: &mut Context<'_>) {
    let Some(id) = &cx.config.nginx.config_map else {
        return;
    };
    let (controller, faults) = match cx.get::<ConfigMap>(id) {
        Some(map) => keys::read(cx, id, &map.data),
        None => (
            Controller::with_defaults(cx.config.data_plane()),
            vec![missing(cx, id, REASON)],
        ),
    };
    let Some(first) = faults.first() else {
        return cx.derive(Arc::new(controller));
    };
    let last_good = cx
        .last_controller()
        .filter(|last| last.closure.is_none())
        .cloned();
    let outcome = match last_good {
        Some(_) => "the last good settings stay, but a new pod would answer 500",
        None => "every Ingress of an nginx-like class answers 500",
    };
    let closure = Some(first.clone().within(id).message.into());
    for fault in faults {
        cx.fault(
            id,
            fault
                .with_reason(REASON)
                .map_message(|why| format!("{why}; {outcome}")),
        );
    }
    cx.derive(last_good.unwrap_or_else(|| {
        Arc::new(Controller {
            closure,
            ..controller
        })
    }));
}

/// The settings that hold for a class.
pub(crate) fn of<'w>(cx: &mut Context<'w>, class: &ObjectRef) -> Option<&'w Arc<Controller>> {
    let is_read = cx.config.nginx.config_map.is_some()
        && crate::gateway::ingress_class::is_nginx_like(cx, class);
    is_read.then(|| cx.nginx_controller()).flatten()
}

impl Controller {
    /// Those of ingress-nginx with an empty ConfigMap.
    pub(super) fn with_defaults(data_plane: DataPlane) -> Self {
        let mut defaults = Declared {
            ssl_redirect: true,
            max_body_bytes: Some(1 << 20),
            ..Declared::default()
        };
        if data_plane == DataPlane::Proxy {
            let seconds = |count| Some(Duration::from_secs(count));
            defaults.timeouts = IoTimeouts {
                connect: seconds(5),
                read: seconds(60),
                write: seconds(60),
            };
            defaults.proxying.buffers_requests = true;
            defaults.next_upstream();
        }
        Self {
            defaults,
            global: Arc::new(Global {
                https_redirect_status: 308,
                rate_limit_status: 503,
                connection_limit_status: 503,
                makes_request_ids: true,
                ..Global::default()
            }),
            listener: Arc::new(ListenerSettings {
                drops_underscores: true,
                has_last_resort_certificate: true,
                ..ListenerSettings::default()
            }),
            paths_without_auth: vec![ACME_CHALLENGES.into()],
            paths_without_redirect: vec![ACME_CHALLENGES.into()],
            ..Self::default()
        }
    }
}

/// Whether this path of an Ingress asks for no password and no auth server's consent.
pub(super) fn is_without_auth(controller: Option<&Controller>, path: &str) -> bool {
    match controller {
        Some(controller) => controller
            .paths_without_auth
            .iter()
            .any(|start| path.starts_with(start.as_str())),
        None => path.starts_with(ACME_CHALLENGES),
    }
}
