//! The EventBridge rule and the SQS queue that tell CAPA's machine controller of terminated
//! instances.

use serde_json::json;

use super::{Plan, Planner, ensure, fail};
use crate::change::{Change, Edit, New};
use crate::cluster::{MARK, MAX_RULE_NAME};
use crate::world::{Kind, Tags};

const WAIT_TIME: (&str, &str) = ("ReceiveMessageWaitTimeSeconds", "20");

impl Planner<'_> {
    /// The rule's pattern and state are set once. After that they belong to the machine controller.
    pub(super) fn converge_events(self) -> Plan {
        let Self { cluster, world } = self;
        if let Some(id) = world
            .queues
            .keys()
            .chain(world.rules.keys())
            .find(|id| !self.is_ours(id))
        {
            return fail(match world.tag(id, MARK) {
                Some(other) => {
                    format!("{id} belongs to the cluster {other}, which has the same name")
                }
                None => {
                    format!(
                        "{id} is not known to be this cluster's; if it is, tag it with {MARK}={}",
                        cluster.mark()
                    )
                }
            });
        }
        let queue_name = cluster.queue_name();
        let rule_name = cluster.rule_name();
        if rule_name.len() > MAX_RULE_NAME {
            return fail(format!(
                "the rule {rule_name} would have more than {MAX_RULE_NAME} characters; give the Cluster a shorter name"
            ));
        }
        let mut attributes = Tags::from([(WAIT_TIME.0.to_owned(), WAIT_TIME.1.to_owned())]);
        let queue_tags = cluster.tags(&queue_name, "common");
        let rule_tags = cluster.tags(&rule_name, "common");
        let Some((url, queue)) = world.queues.first_key_value() else {
            return Err(Change::Create(
                New::Queue {
                    name: queue_name,
                    attributes,
                },
                queue_tags,
            )
            .into());
        };
        let Some((arn, rule)) = world.rules.first_key_value() else {
            let pattern = json!({
                "source": ["aws.ec2"],
                "detail-type": ["EC2 Instance State-change Notification"],
                "detail": {"state": ["shutting-down", "terminated"]},
            });
            return Err(Change::Create(
                New::Rule {
                    name: rule_name,
                    pattern: pattern.to_string(),
                },
                rule_tags,
            )
            .into());
        };
        self.ensure_tags(Kind::Queue, url, queue_tags)?;
        self.ensure_tags(Kind::Rule, arn, rule_tags)?;

        attributes.retain(|key, value| queue.attributes.get(key) != Some(value));
        // SQS rewrites a policy, so it cannot be compared as a whole.
        if !queue
            .attributes
            .get("Policy")
            .is_some_and(|policy| policy.contains(arn))
        {
            let statement = json!({
                "Effect": "Allow",
                "Principal": {"Service": "events.amazonaws.com"},
                "Action": "sqs:SendMessage",
                "Resource": queue.arn,
                "Condition": {"ArnEquals": {"aws:SourceArn": arn}},
            });
            attributes.insert(
                "Policy".to_owned(),
                json!({"Version": "2012-10-17", "Statement": [statement]}).to_string(),
            );
        }
        ensure(
            attributes.is_empty(),
            Kind::Queue,
            url,
            Edit::SetAttributes(attributes),
        )?;
        let is_target = rule.targets.get(&queue_name) == Some(&queue.arn);
        ensure(
            is_target,
            Kind::Rule,
            arn,
            Edit::PutTarget {
                rule: rule_name,
                id: queue_name,
                arn: queue.arn.clone(),
            },
        )
    }
}
