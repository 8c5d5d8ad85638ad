//! `tombolo-aws policy`: the IAM policy for the calls in [`crate::cloud`].

use serde_json::{Value, json};

const EC2_READ: &str = "DescribeAddresses DescribeAvailabilityZones DescribeImages DescribeInstances \
    DescribeInternetGateways DescribeNatGateways DescribeNetworkInterfaces DescribeRouteTables DescribeSecurityGroups \
    DescribeSubnets DescribeVpcAttribute DescribeVpcs";
/// Elastic Load Balancing reads the account's attributes and the VPC's security groups with the
/// caller's rights when it makes a load balancer.
const EC2_WRITE: &str = "AllocateAddress AssociateRouteTable AttachInternetGateway AuthorizeSecurityGroupIngress \
    CreateInternetGateway CreateNatGateway CreateRoute CreateRouteTable CreateSecurityGroup CreateSubnet CreateTags \
    CreateVpc DeleteInternetGateway DeleteNatGateway DeleteRouteTable DeleteSecurityGroup DeleteSubnet DeleteTags \
    DeleteVpc DescribeAccountAttributes DetachInternetGateway DisassociateRouteTable GetSecurityGroupsForVpc \
    ModifySubnetAttribute ModifyVpcAttribute ReleaseAddress ReplaceRoute RevokeSecurityGroupIngress RunInstances TerminateInstances";
const ELB_READ: &str = "DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancers DescribeTags \
    DescribeTargetGroupAttributes DescribeTargetGroups";
const ELB_WRITE: &str = "AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets ConfigureHealthCheck \
    CreateListener CreateLoadBalancer CreateLoadBalancerListeners CreateTargetGroup DeleteListener DeleteLoadBalancer \
    DeleteLoadBalancerListeners DeleteTargetGroup DetachLoadBalancerFromSubnets ModifyLoadBalancerAttributes \
    ModifyTargetGroup ModifyTargetGroupAttributes SetSecurityGroups SetSubnets";
const EVENTS_READ: &str = "DescribeRule ListTagsForResource ListTargetsByRule";
const EVENTS_WRITE: &str = "DeleteRule PutRule PutTargets RemoveTargets TagResource";
const SQS_READ: &str = "GetQueueAttributes GetQueueUrl ListQueueTags";
const SQS_WRITE: &str = "CreateQueue DeleteQueue SetQueueAttributes TagQueue";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Allow only what `plan` needs
    #[arg(long, env = "TOMBOLO_READ_ONLY")]
    read_only: bool,

    /// Also allow what the gate EventBridgeInstanceState needs
    #[arg(long, env = "TOMBOLO_INSTANCE_EVENTS")]
    instance_events: bool,

    /// Also allow assuming this role, for an AWSClusterRoleIdentity. Repeatable
    #[arg(
        long,
        env = "TOMBOLO_ASSUME_ROLE",
        value_name = "ARN",
        value_delimiter = ','
    )]
    assume_role: Vec<String>,

    /// The partition in the policy's ARNs
    #[arg(long, env = "TOMBOLO_PARTITION", default_value = "aws")]
    partition: String,
}

pub fn document(args: &Args) -> Value {
    let partition = &args.partition;
    let allow = |service: &str, read: &str, write: &str, resource: &str| {
        let names = read
            .split(' ')
            .chain(write.split(' ').filter(|_| !args.read_only));
        json!({"Effect": "Allow", "Action": names.map(|name| format!("{service}:{name}")).collect::<Vec<_>>(), "Resource": resource})
    };
    let mut statements = vec![
        allow("ec2", EC2_READ, EC2_WRITE, "*"),
        allow("elasticloadbalancing", ELB_READ, ELB_WRITE, "*"),
    ];
    if args.instance_events {
        statements.push(allow(
            "events",
            EVENTS_READ,
            EVENTS_WRITE,
            &format!("arn:{partition}:events:*:*:rule/*-ec2-rule"),
        ));
        statements.push(allow(
            "sqs",
            SQS_READ,
            SQS_WRITE,
            &format!("arn:{partition}:sqs:*:*:*-queue"),
        ));
    }
    if !args.read_only {
        // An account's first load balancer creates this role.
        statements.push(json!({
            "Effect": "Allow",
            "Action": ["iam:CreateServiceLinkedRole"],
            "Resource": format!("arn:{partition}:iam::*:role/aws-service-role/elasticloadbalancing.amazonaws.com/*"),
            "Condition": {"StringEquals": {"iam:AWSServiceName": "elasticloadbalancing.amazonaws.com"}},
        }));
    }
    if !args.assume_role.is_empty() {
        statements.push(
            json!({"Effect": "Allow", "Action": ["sts:AssumeRole"], "Resource": args.assume_role}),
        );
    }
    json!({"Version": "2012-10-17", "Statement": statements})
}
