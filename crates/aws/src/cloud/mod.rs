//! Every call to AWS: reading a [`World`], and making a [`Change`]. A module serves each service.

mod classic;
mod connect;
mod ec2_read;
mod ec2_write;
mod elb;
mod events;

use aws_sdk_ec2::error::{BuildError, ProvideErrorMetadata, SdkError};
pub use connect::{Chain, Connector, Endpoints, Keys, Role};

use crate::change::{Change, Reply};
use crate::cluster::Cluster;
use crate::plan::{Step, chosen_vpc};
use crate::spec::LoadBalancerKind;
use crate::world::{Kind, World};

/// The clients of one identity in one region.
#[derive(Clone)]
pub struct Cloud {
    ec2: aws_sdk_ec2::Client,
    classic: aws_sdk_elasticloadbalancing::Client,
    elb: aws_sdk_elasticloadbalancingv2::Client,
    events: aws_sdk_eventbridge::Client,
    sqs: aws_sdk_sqs::Client,
}

/// A call that failed, after the SDK's own retries.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    code: String,
    message: String,
}

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// How many resources one `DescribeTags` of Elastic Load Balancing takes.
const TAG_BATCH: usize = 20;

impl Cloud {
    /// Reads what concerns a cluster. Failing to read the network is an error; any other failure
    /// stops its own step.
    pub async fn observe(&self, cluster: &Cluster) -> Result<World> {
        let mut world = World::default();
        self.read_region(cluster, &mut world).await?;
        let vpc = chosen_vpc(cluster, &world)
            .filter(|id| world.vpcs.contains_key(*id))
            .cloned();
        if let Some(vpc) = &vpc {
            self.read_vpc(cluster, vpc, &mut world).await?;
        }
        if let Err(error) = self.read_bastion_image(cluster, &mut world).await {
            world.unread.insert(
                Step::Bastion,
                format!("cannot look up the bastion's image: {error}"),
            );
        }
        if let Err(error) = self
            .read_load_balancers(cluster, vpc.as_deref().unwrap_or_default(), &mut world)
            .await
        {
            world.unread.insert(
                Step::LoadBalancer,
                format!("cannot read the load balancers: {error}"),
            );
        }
        if cluster.gates.instance_events
            && let Err(error) = self.read_events(cluster, &mut world).await
        {
            world.unread.insert(
                Step::Events,
                format!("cannot read the event rule and queue: {error}"),
            );
        }
        Ok(world)
    }

    async fn read_load_balancers(&self, cluster: &Cluster, vpc: &str, world: &mut World) -> Result {
        let name = cluster.load_balancer_name();
        match cluster.spec.load_balancer.kind {
            _ if cluster.is_deleting => {
                self.read_classic_in(vpc, world).await?;
                self.read_network_in(vpc, world).await
            }
            LoadBalancerKind::Classic => self.read_classic(&name, world).await,
            LoadBalancerKind::Nlb => self.read_network(&name, vpc, world).await,
            LoadBalancerKind::Disabled => Ok(()),
        }
    }

    /// Makes one change. Removing what is already gone succeeds.
    pub async fn apply(&self, change: &Change) -> Result<Reply> {
        let result = match change.kind() {
            Kind::ClassicLoadBalancer => Box::pin(self.apply_classic(change)).await,
            Kind::LoadBalancer | Kind::TargetGroup | Kind::Listener => {
                Box::pin(self.apply_network(change)).await
            }
            Kind::Queue | Kind::Rule => Box::pin(self.apply_events(change)).await,
            _ => self.apply_ec2(change).await,
        };
        if change.is_removal() {
            found(result).map(Option::unwrap_or_default)
        } else {
            result
        }
    }
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        ["NotFound", "NonExistent", "DoesNotExist", "NotAttached"]
            .iter()
            .any(|word| self.code.contains(word))
    }

    /// Tells whether something else still uses the resource.
    pub fn is_in_use(&self) -> bool {
        self.code == "DependencyViolation" || self.code.contains("InUse")
    }

    fn unsupported(change: &Change) -> Self {
        Self {
            code: "Unsupported".to_owned(),
            message: format!("no call can {change}"),
        }
    }
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static, R: std::fmt::Debug> From<SdkError<E, R>>
    for Error
{
    fn from(error: SdkError<E, R>) -> Self {
        Self {
            code: error.code().unwrap_or("NoAnswer").to_owned(),
            message: error
                .message()
                .map_or_else(|| causes(&error), str::to_owned),
        }
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self {
            code: "InvalidRequest".to_owned(),
            message: error.to_string(),
        }
    }
}

/// Describes an error without the raw response that its `Debug` form holds.
fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// Turns "there is no such thing" into `None`.
fn found<T>(result: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

fn text(value: Option<&str>) -> String {
    value.unwrap_or_default().to_owned()
}

/// Makes a call whose answer holds nothing that we need.
macro_rules! send {
    ($request:expr) => {{
        Box::pin($request.send()).await?;
        $crate::change::Reply::default()
    }};
}
use send;

/// Collects the items of every page.
macro_rules! all {
    ($request:expr) => {
        $request.into_paginator().items().send().try_collect().await
    };
}
use all;
