//! The status of Gateways and ListenerSets.

use tombolo_api::ObjectRef;
use tombolo_api::gateway::{Gateway, ListenerSet, ValidationMode};
use tombolo_api::status::condition::{
    ACCEPTED, CONFLICTED, INSECURE_VALIDATION, PROGRAMMED, RESOLVED_REFS,
};
use tombolo_api::status::{Body, Condition, ListenerStatus};

use super::{Listener, Plan};
use crate::engine::{Context, Topic};
use crate::exposure::{Exposed, Serving};
use crate::fault::{Fault, unless};

const NOT_VALID: &str = "ListenersNotValid";

pub(crate) fn gateway(cx: &mut Context<'_>, id: &ObjectRef) {
    let (Some(gateway), Some(plan), Some(exposed)) =
        (cx.get::<Gateway>(id), cx.plan(id), cx.exposed(id))
    else {
        return;
    };
    let view = View {
        plan,
        exposed,
        listeners: &plan.listeners,
    };
    let valid_sets = cx.count(Topic::ValidSetsOf(id.clone()));

    let mut conditions = vec![
        match &plan.rejection {
            Some(fault) => fault.denies(ACCEPTED),
            None => view.accepted(valid_sets > 0),
        },
        match plan.halt().or(exposed.fault.as_ref()) {
            Some(fault) if plan.rejection.is_some() => {
                fault.clone().with_reason("Invalid").denies(PROGRAMMED)
            }
            Some(fault) => fault.denies(PROGRAMMED),
            None => view.programmed(valid_sets > 0, "Invalid"),
        },
    ];
    if gateway.tls.backend.client_certificate_ref.is_some() {
        conditions.push(unless(
            plan.backend_certificate.as_ref().err(),
            RESOLVED_REFS,
            "The client certificate resolves",
        ));
    }
    let mut validations = gateway
        .tls
        .frontend
        .iter()
        .flat_map(|frontend| frontend.validations());
    if validations.any(|validation| validation.mode == ValidationMode::AllowInsecureFallback) {
        let message = "Clients without a valid certificate are let in";
        conditions.push(Condition::new(
            INSECURE_VALIDATION,
            true,
            "ConfigurationChanged",
            message,
        ));
    }
    let body = Body::Gateway {
        conditions,
        addresses: exposed.addresses.clone(),
        listeners: view.listeners(cx),
        listener_sets: valid_sets as u32,
    };
    cx.set_status(&gateway.meta, body);
}

pub(crate) fn listener_set(cx: &mut Context<'_>, id: &ObjectRef) {
    let (Some(set), Some(settled)) = (cx.get::<ListenerSet>(id), cx.settled_set(id)) else {
        return;
    };
    let (Some(plan), Some(exposed)) = (cx.plan(&settled.gateway), cx.exposed(&settled.gateway))
    else {
        return;
    };
    let view = View {
        plan,
        exposed,
        listeners: &settled.listeners,
    };
    if settled.listeners.iter().any(|it| view.is_valid(it)) {
        cx.join(Topic::ValidSetsOf(plan.id.clone()));
    }
    let refusal = if settled.listeners.is_empty() {
        let message = format!(
            "{} admits no ListenerSet of this namespace; set its spec.allowedListeners",
            plan.id
        );
        Some(Fault::new("NotAllowed", message))
    } else {
        plan.rejection
            .as_ref()
            .map(|_| Fault::new("ParentNotAccepted", format!("{} is not accepted", plan.id)))
    };
    let conditions = match (refusal, plan.halt().or(exposed.fault.as_ref())) {
        (Some(fault), _) => vec![fault.denies(ACCEPTED), fault.denies(PROGRAMMED)],
        (None, Some(fault)) => {
            let fault = fault
                .clone()
                .within(&plan.id)
                .with_reason("ParentNotProgrammed");
            vec![view.accepted(false), fault.denies(PROGRAMMED)]
        }
        (None, None) => vec![view.accepted(false), view.programmed(false, NOT_VALID)],
    };
    let listeners = view.listeners(cx);
    cx.set_status(
        &set.meta,
        Body::ListenerSet {
            conditions,
            listeners,
        },
    );
}

struct View<'a> {
    plan: &'a Plan,
    exposed: &'a Exposed,
    /// Those of the Gateway itself, or of one of its ListenerSets.
    listeners: &'a [Listener],
}

impl View<'_> {
    fn serving(&self, listener: &Listener) -> Option<&Serving> {
        self.exposed.ports.get(&listener.front()?)
    }

    fn rejection(&self, listener: &Listener) -> Option<Fault> {
        listener
            .rejection
            .clone()
            .or_else(|| self.exposed.withheld.get(&listener.name).cloned())
            .or_else(|| match self.serving(listener) {
                Some(Serving::Unavailable(why)) => Some(Fault::new("PortUnavailable", why)),
                _ => None,
            })
    }

    fn is_valid(&self, listener: &Listener) -> bool {
        !listener.is_incomplete && self.rejection(listener).is_none()
    }

    /// `has_others` says that valid listeners of other owners make up for having none.
    fn accepted(&self, has_others: bool) -> Condition {
        let (valid, invalid): (Vec<_>, Vec<_>) = self
            .listeners
            .iter()
            .partition(|listener| self.is_valid(listener));
        if invalid.is_empty() {
            return Condition::ok(ACCEPTED, "Every listener is valid");
        }
        let names: Vec<_> = invalid
            .iter()
            .map(|listener| listener.name.as_str())
            .collect();
        let message = format!(
            "These listeners are not valid, as their conditions explain: {}",
            names.join(", ")
        );
        Condition::new(
            ACCEPTED,
            has_others || !valid.is_empty(),
            NOT_VALID,
            message,
        )
    }

    fn programmed(&self, has_others: bool, none_valid: &'static str) -> Condition {
        let valid: Vec<_> = self
            .listeners
            .iter()
            .filter(|listener| self.is_valid(listener))
            .collect();
        if valid.is_empty() && !has_others {
            return Condition::new(PROGRAMMED, false, none_valid, "No listener is valid");
        }
        let pending = valid.iter().find_map(|listener| self.idle(listener));
        unless(pending.as_ref(), PROGRAMMED, "Serving")
    }

    /// Why a listener does not serve.
    fn idle(&self, listener: &Listener) -> Option<Fault> {
        if let Some(fault) = self.rejection(listener) {
            return Some(fault);
        }
        let own = if listener.is_incomplete {
            listener.unresolved.as_ref()
        } else {
            None
        };
        if let Some(fault) = own.or(self.plan.halt()) {
            return Some(fault.clone().with_reason("Invalid"));
        }
        match self.serving(listener) {
            Some(Serving::Pending(why)) => Some(Fault::new("Pending", why)),
            _ => self
                .exposed
                .fault
                .as_ref()
                .map(|fault| fault.clone().with_reason("Pending")),
        }
    }

    fn listeners(&self, cx: &mut Context<'_>) -> Vec<ListenerStatus> {
        let status = |listener: &Listener| ListenerStatus {
            name: listener.name.clone(),
            kinds: listener.kinds.clone(),
            attached_routes: cx.count(Topic::Attached(listener.id())),
            conditions: vec![
                unless(
                    self.rejection(listener).as_ref(),
                    ACCEPTED,
                    "The listener is valid",
                ),
                match &listener.rejection {
                    Some(fault) if listener.is_conflicted => fault.affirms(CONFLICTED),
                    _ => {
                        Condition::new(CONFLICTED, false, "NoConflicts", "The listener is distinct")
                    }
                },
                unless(
                    listener.unresolved.as_ref(),
                    RESOLVED_REFS,
                    "Every reference resolves",
                ),
                unless(self.idle(listener).as_ref(), PROGRAMMED, "Serving"),
            ],
        };
        self.listeners.iter().map(status).collect()
    }
}
