//! `tombolo crds`, `tombolo fleet join` and `tombolo fleet peer`: print what a hub and its members
//! need.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tombolo_api::syntax;
use tombolo_cluster::ClusterArgs;
use tombolo_fleet::crds;
use tombolo_fleet::join::{self, Candidate, Eks, PlacedKind};

mod diff;
mod drain;
mod place;
mod rollout;
mod selector;

pub use diff::{DiffArgs, diff};
pub use drain::{DrainArgs, UndrainArgs, drain, undrain};
pub use place::{PlaceArgs, place};
pub use rollout::{RolloutArgs, status as rollout_status};

/// For the commands that wait on a status.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo crds | kubectl --context hub apply -f -
  tombolo crds --member | kubectl --context east apply -f -")]
pub struct CrdsArgs {
    /// Print a member's CRDs, ServiceExport and ServiceImport, and not the hub's
    #[arg(long, env = "TOMBOLO_MEMBER")]
    member: bool,

    /// Print those of TrafficPolicy, Peer and FleetService, and not the hub's
    #[arg(long, env = "TOMBOLO_GATEWAY", conflicts_with = "member")]
    gateway: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo fleet join east | kubectl --context east apply -f -
  tombolo fleet join east --print hub --context east --server https://east.example.com:6443 |
    kubectl --context hub apply -f -
  tombolo fleet join east --eks-role arn:aws:iam::111122223333:role/fleet --eks-region eu-west-1 --print hub")]
pub struct JoinArgs {
    /// The member's name on the hub; for EKS, also the cluster's
    #[arg(value_parser = label)]
    name: String,

    /// What to print
    #[arg(
        long,
        env = "TOMBOLO_PRINT",
        value_name = "PART",
        default_value = "member"
    )]
    print: Part,

    /// The member's namespace on the hub
    #[arg(long, env = "TOMBOLO_NAMESPACE", value_name = "NAME", default_value = "default", value_parser = label)]
    namespace: String,

    /// A label for selectors to match (repeatable)
    #[arg(long, env = "TOMBOLO_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    label: Vec<(String, String)>,

    /// The kinds that the hub may place on the member, such as Deployment or
    /// Certificate.cert-manager.io, or '*' for all (repeatable)
    #[arg(
        long,
        env = "TOMBOLO_KINDS",
        value_name = "KIND",
        value_delimiter = ',',
        default_value = "Ingress,HTTPRoute"
    )]
    kinds: Vec<PlacedKind>,

    /// Let the hub export and import Services, for which it writes Services and EndpointSlices in
    /// any namespace
    #[arg(long, env = "TOMBOLO_MULTI_CLUSTER_SERVICES")]
    multi_cluster_services: bool,

    /// The namespace whose slices the member's DNS server publishes
    #[arg(long, env = "TOMBOLO_DNS_NAMESPACE", value_name = "NAME", default_value = "xcc-dns", value_parser = label)]
    dns_namespace: String,

    /// The member's API server, as the hub reaches it, if that is not as --context does
    #[arg(
        long,
        env = "TOMBOLO_SERVER",
        value_name = "URL",
        conflicts_with = "eks_role"
    )]
    server: Option<String>,

    /// For EKS: the IAM role that the hub assumes
    #[arg(
        long,
        env = "TOMBOLO_EKS_ROLE",
        value_name = "ARN",
        requires = "eks_region"
    )]
    eks_role: Option<String>,

    /// For EKS: the cluster's region
    #[arg(
        long,
        env = "TOMBOLO_EKS_REGION",
        value_name = "REGION",
        requires = "eks_role"
    )]
    eks_region: Option<String>,

    /// For the trust policy: the IAM role that the hub runs as
    #[arg(long, env = "TOMBOLO_HUB_ROLE", value_name = "ARN")]
    hub_role: Option<String>,

    #[command(flatten)]
    member: ClusterArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo fleet peer --context east | kubectl --context west apply -f -
  tombolo fleet peer --context west | kubectl --context east apply -f -")]
pub struct PeerArgs {
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// The DNS namespace and the hub's permissions, to apply to the member
    Member,
    /// The member's object, to apply to the hub. Unless it is EKS, this reads a token from the
    /// member
    Hub,
    /// The trust policy of an EKS member's IAM role
    TrustPolicy,
}

pub fn crds(args: &CrdsArgs) -> Result<()> {
    if args.gateway {
        return print_yaml(&crate::gateway_crds::all());
    }
    let crds = if args.member {
        crds::member()
    } else {
        crds::hub()
    };
    // A Value sorts its keys, so the output does not follow the order of k8s-openapi's fields.
    let crds: Result<Vec<_>, _> = crds.iter().map(serde_json::to_value).collect();
    print_yaml(&crds?)
}

pub async fn join(args: JoinArgs) -> Result<()> {
    let candidate = Candidate {
        name: args.name,
        namespace: args.namespace,
        labels: args.label.into_iter().collect(),
        dns_namespace: args.dns_namespace,
        kinds: args.kinds,
        imports_services: args.multi_cluster_services,
        eks: args
            .eks_role
            .zip(args.eks_region)
            .map(|(arn, region)| eks(&arn, region))
            .transpose()?,
    };
    match (args.print, &candidate.eks) {
        (Part::Member, None) => print_yaml(&candidate.member_objects()),
        (Part::Member, Some(_)) => {
            let group = join::ACCOUNT;
            crate::print(&format!(
                "# The IAM role needs eks:DescribeCluster, and an access entry in the group {group}.\n"
            ))?;
            print_yaml(&candidate.member_objects())
        }
        (Part::Hub, Some(eks)) => print_yaml(&[candidate.eks_object(eks)]),
        (Part::Hub, None) => {
            // The current context may well be the hub's.
            let is_named = args.member.context.is_some() || args.member.kubeconfig.is_some();
            let server = match args.server {
                Some(server) => server,
                None if is_named => args.member.server().await?,
                None => bail!("--print hub needs the member's --context, or --eks-role"),
            };
            print_yaml(&[candidate
                .secret(args.member.connect().await?, &server)
                .await?])
        }
        (Part::TrustPolicy, _) => {
            let hub_role = args
                .hub_role
                .context("--print trust-policy needs --hub-role")?;
            Ok(crate::print(&format!(
                "{:#}\n",
                join::trust_policy(&hub_role)
            ))?)
        }
    }
}

pub async fn peer(args: &PeerArgs) -> Result<()> {
    let cluster = args.cluster.connect().await?;
    print_yaml(&[tombolo_fleet::peer::manifest(&cluster).await?])
}

fn print_yaml(objects: &[Value]) -> Result<()> {
    objects.iter().try_for_each(|object| {
        Ok(crate::print(&format!(
            "---\n{}",
            serde_saphyr::to_string(object)?
        ))?)
    })
}

fn eks(arn: &str, region: String) -> Result<Eks> {
    let parts = arn
        .split_once(":iam::")
        .and_then(|(_, rest)| rest.split_once(":role/"));
    let (account, role) =
        parts.context("--eks-role must be like arn:aws:iam::111122223333:role/fleet")?;
    Ok(Eks {
        account: account.to_owned(),
        role: role.to_owned(),
        region,
    })
}

fn label(text: &str) -> Result<String, &'static str> {
    syntax::is_label(text)
        .then(|| text.to_owned())
        .ok_or("expected lower-case letters, digits and '-'")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("expected KEY=VALUE")
}

fn subdomain(text: &str) -> Result<String, &'static str> {
    tombolo_api::syntax::is_subdomain(text)
        .then(|| text.to_owned())
        .ok_or("expected lower-case letters, digits, '-' and '.'")
}
