//! What is special about a kind that is placed: one row for each. A kind with no row is placed as it
//! is written, and judged by its conditions.

use serde_json::Value;
use tombolo_api::keys::GATEWAY_GROUP as GATEWAY;

use crate::Fault;
use crate::availability as judge;
use crate::template::portable as clean;

pub(crate) const RBAC: &str = "rbac.authorization.k8s.io";
const NETWORKING: &str = "networking.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";
const TOMBOLO: &str = "tombolo.dev";
const TEMPLATE: &str = "/spec/template/spec";

/// A member gets the waves in this order, and loses them in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wave {
    /// What other objects cannot exist without.
    Foundations,
    /// What pods need in order to start.
    Settings,
    Workloads,
    /// What lets requests in, and so must not come before its guards.
    Entrances,
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub is_namespaced: bool,
    pub wave: Wave,
    /// Whether requests fail once it is deleted.
    pub carries_traffic: bool,
    /// The JSON pointer to its pods' spec.
    pub pod_spec: Option<&'static str>,
    /// Takes out what a member's own controllers decide.
    pub cede: fn(&mut Value),
    /// Takes out what the cluster that it was exported from has decided.
    pub forget: fn(&mut Value),
    /// Says why a live object does not work.
    pub judge: fn(&Value) -> Result<(), Fault>,
}

const ANY: Row = Row {
    group: "",
    kind: "",
    plural: "",
    is_namespaced: true,
    wave: Wave::Workloads,
    carries_traffic: false,
    pod_spec: None,
    cede: |_| {},
    forget: |_| {},
    judge: judge::conditions,
};

#[rustfmt::skip]
pub(crate) const ROWS: &[Row] = &[
    global("", "Namespace", "namespaces").wave(Wave::Foundations).traffic().cede(clean::namespace).judge(judge::namespace),
    global("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions")
        .wave(Wave::Foundations).cede(clean::injected_authority).judge(judge::definition),

    local("", "ConfigMap", "configmaps").wave(Wave::Settings),
    local("", "Secret", "secrets").wave(Wave::Settings).traffic(),
    local("", "ServiceAccount", "serviceaccounts").wave(Wave::Settings).cede(clean::account).forget(clean::account_tokens),
    local("", "LimitRange", "limitranges").wave(Wave::Settings),
    local("", "ResourceQuota", "resourcequotas").wave(Wave::Settings),
    local("", "PersistentVolumeClaim", "persistentvolumeclaims").wave(Wave::Settings).forget(clean::claim).judge(judge::claim),
    global("", "PersistentVolume", "persistentvolumes").wave(Wave::Settings).forget(clean::volume),
    global("storage.k8s.io", "StorageClass", "storageclasses").wave(Wave::Settings),
    global("scheduling.k8s.io", "PriorityClass", "priorityclasses").wave(Wave::Settings),
    local(NETWORKING, "NetworkPolicy", "networkpolicies").wave(Wave::Settings),
    local(RBAC, "Role", "roles").wave(Wave::Settings),
    global(RBAC, "ClusterRole", "clusterroles").wave(Wave::Settings).cede(clean::aggregated_rules),
    // A binding is refused while its role is missing.
    local(RBAC, "RoleBinding", "rolebindings"),
    global(RBAC, "ClusterRoleBinding", "clusterrolebindings"),

    local("apps", "Deployment", "deployments").pods(TEMPLATE).traffic().judge(judge::deployment),
    local("apps", "StatefulSet", "statefulsets").pods(TEMPLATE).traffic().forget(clean::claim_templates).judge(judge::stateful_set),
    local("apps", "DaemonSet", "daemonsets").pods(TEMPLATE).traffic().judge(judge::daemon_set),
    local("apps", "ReplicaSet", "replicasets").pods(TEMPLATE).traffic().judge(judge::replica_set),
    local("", "Pod", "pods").pods("/spec").traffic().forget(clean::pod).judge(judge::pod),
    local("batch", "Job", "jobs").pods(TEMPLATE).cede(clean::job_lifetime).forget(clean::job_selector).judge(judge::job),
    local("batch", "CronJob", "cronjobs").pods("/spec/jobTemplate/spec/template/spec"),
    local("autoscaling", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    local("policy", "PodDisruptionBudget", "poddisruptionbudgets"),
    local("", "Service", "services").traffic().cede(clean::service).forget(clean::service_addresses).judge(judge::service),
    local("discovery.k8s.io", "EndpointSlice", "endpointslices").traffic(),
    local("multicluster.x-k8s.io", "ServiceExport", "serviceexports").traffic(),
    local(TOMBOLO, "FleetService", "fleetservices").traffic(),
    local(TOMBOLO, "TrafficPolicy", "trafficpolicies").traffic(),
    local(GATEWAY, "BackendTLSPolicy", "backendtlspolicies").traffic(),
    local(GATEWAY, "ReferenceGrant", "referencegrants").traffic(),
    global(GATEWAY, "GatewayClass", "gatewayclasses").traffic(),
    global(NETWORKING, "IngressClass", "ingressclasses").traffic(),

    local(GATEWAY, "Gateway", "gateways").entrance().judge(judge::gateway),
    local(GATEWAY, "ListenerSet", "listenersets").entrance().judge(judge::gateway),
    local(GATEWAY, "HTTPRoute", "httproutes").entrance().judge(judge::route),
    local(GATEWAY, "GRPCRoute", "grpcroutes").entrance().judge(judge::route),
    local(GATEWAY, "TLSRoute", "tlsroutes").entrance().judge(judge::route),
    local(GATEWAY, "TCPRoute", "tcproutes").entrance().judge(judge::route),
    local(GATEWAY, "UDPRoute", "udproutes").entrance().judge(judge::route),
    local(NETWORKING, "Ingress", "ingresses").entrance().judge(judge::load_balancer),
    // These send the API server's own requests to pods, which must have been made by then.
    global(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
        .wave(Wave::Entrances).cede(clean::injected_authority),
    global(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
        .wave(Wave::Entrances).cede(clean::injected_authority),
    global("apiregistration.k8s.io", "APIService", "apiservices").wave(Wave::Entrances).cede(clean::injected_authority),
];

/// The row of a kind, if it has one.
pub(crate) fn find(group: &str, kind: &str) -> Option<&'static Row> {
    ROWS.iter()
        .find(|row| row.kind == kind && row.group == group)
}

pub(crate) fn row(group: &str, kind: &str) -> &'static Row {
    find(group, kind).unwrap_or(&ANY)
}

const fn local(group: &'static str, kind: &'static str, plural: &'static str) -> Row {
    Row {
        group,
        kind,
        plural,
        ..ANY
    }
}

const fn global(group: &'static str, kind: &'static str, plural: &'static str) -> Row {
    Row {
        is_namespaced: false,
        ..local(group, kind, plural)
    }
}

impl Row {
    const fn wave(self, wave: Wave) -> Self {
        Self { wave, ..self }
    }

    const fn traffic(self) -> Self {
        Self {
            carries_traffic: true,
            ..self
        }
    }

    const fn entrance(self) -> Self {
        self.wave(Wave::Entrances).traffic()
    }

    const fn pods(self, pointer: &'static str) -> Self {
        Self {
            pod_spec: Some(pointer),
            ..self
        }
    }

    const fn cede(self, cede: fn(&mut Value)) -> Self {
        Self { cede, ..self }
    }

    const fn forget(self, forget: fn(&mut Value)) -> Self {
        Self { forget, ..self }
    }

    const fn judge(self, judge: fn(&Value) -> Result<(), Fault>) -> Self {
        Self { judge, ..self }
    }
}
