//! The labels, annotations and finalizers of the fleet.

/// The manager of every field that the fleet writes.
pub const FIELD_MANAGER: &str = "tombolo-fleet";
pub const FINALIZER: &str = "tombolo.dev/fleet";

/// The label on all that we write to a member. Its value is the member's namespace on the hub.
pub const FLEET: &str = "tombolo.dev/fleet";
/// The annotation that says what a remote object belongs to, as `Kind/namespace/name`.
pub const OWNER: &str = tombolo_api::keys::OWNER;
/// The label that makes a kubeconfig Secret a member.
pub const MEMBER: &str = "tombolo.dev/member";
/// The label that lets a Placement copy a Secret of the hub.
pub const PLACEABLE: &str = "tombolo.dev/placeable";
/// On the hub's Secrets that `fleet place` prints: the name of their Placement.
pub const PLACEMENT: &str = "tombolo.dev/placement";

/// On a hub object: every place where a copy may be. It is written before the copy is.
pub const PLACED_ON: &str = "tombolo.dev/placed-on";
/// On a hub object: take over a remote object that has no owner.
pub const ADOPT: &str = "tombolo.dev/adopt";
/// On a hub object: leave copies where they are.
pub const ORPHAN: &str = "tombolo.dev/orphan";
/// On a hub object: delete even a copy whose loss takes much else with it.
pub const ALLOW_DELETE: &str = "tombolo.dev/allow-delete";
/// On a Placement: a new value starts a rollout that has failed again.
pub const RETRY: &str = "tombolo.dev/retry";

/// On a copy that is about to be deleted: since when.
pub const LEAVING_SINCE: &str = "tombolo.dev/leaving-since";
/// On a name's slice: the members whose addresses it holds, with commas between them.
pub const LEADS_TO: &str = "tombolo.dev/leads-to";

/// On a member's own Peer: the FleetMember whose drain the hub has applied to it.
pub const DRAINED_BY: &str = "tombolo.dev/drained-by";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// With the value `keep`, Helm leaves an object in place, and so do we.
pub const HELM_POLICY: &str = "helm.sh/resource-policy";
/// The type of a Secret that a cluster fills with a token of its own.
pub const TOKEN_SECRET: &str = "kubernetes.io/service-account-token";
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
/// The ownership mark of cross-cluster-connectivity, which we write too.
pub const GATEWAY_DNS_REF: &str = "connectivity.tanzu.vmware.com/gateway-dns-ref";
pub const DERIVED_SERVICE: &str = "multicluster.kubernetes.io/derived-service";
