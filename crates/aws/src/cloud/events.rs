//! The EventBridge rule and the SQS queue.

use std::collections::HashMap;

use aws_sdk_eventbridge::types as bridge;
use aws_sdk_sqs::types::QueueAttributeName;

use super::{Cloud, Error, Result, found, send, text};
use crate::change::{Change, Edit, New, Reply};
use crate::cluster::{Cluster, MAX_RULE_NAME};
use crate::world::{EventRule, Kind, Queue, Tags, World};

impl Cloud {
    pub(super) async fn read_events(&self, cluster: &Cluster, world: &mut World) -> Result {
        if let Some(answer) = found(
            self.sqs
                .get_queue_url()
                .queue_name(cluster.queue_name())
                .send()
                .await,
        )? {
            let url = text(answer.queue_url());
            let tags = self
                .sqs
                .list_queue_tags()
                .queue_url(&url)
                .send()
                .await?
                .tags;
            world
                .tags
                .insert(url.clone(), tags.into_iter().flatten().collect());
            world
                .queues
                .insert(url.clone(), self.read_queue(&url).await?);
        }
        let name = cluster.rule_name();
        // No such rule can exist, and the refusal to look it up would hold up the cluster's
        // deletion for ever.
        if name.len() > MAX_RULE_NAME {
            return Ok(());
        }
        let Some(answer) = found(self.events.describe_rule().name(&name).send().await)? else {
            return Ok(());
        };
        let arn = text(answer.arn());
        let tags = self
            .events
            .list_tags_for_resource()
            .resource_arn(&arn)
            .send()
            .await?
            .tags;
        world.tags.insert(
            arn.clone(),
            tags.into_iter()
                .flatten()
                .map(|tag| (tag.key, tag.value))
                .collect(),
        );
        let mut rule = EventRule {
            name,
            ..EventRule::default()
        };
        let mut token = None;
        loop {
            let page = self
                .events
                .list_targets_by_rule()
                .rule(&rule.name)
                .set_next_token(token)
                .send()
                .await?;
            rule.targets.extend(
                page.targets
                    .into_iter()
                    .flatten()
                    .map(|target| (target.id, target.arn)),
            );
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                world.rules.insert(arn, rule);
                return Ok(());
            }
        }
    }

    async fn read_queue(&self, url: &str) -> Result<Queue> {
        let answer = self
            .sqs
            .get_queue_attributes()
            .queue_url(url)
            .attribute_names(QueueAttributeName::All)
            .send()
            .await?;
        let attributes: Tags = answer
            .attributes
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str().to_owned(), value))
            .collect();
        Ok(Queue {
            arn: attributes.get("QueueArn").cloned().unwrap_or_default(),
            attributes,
        })
    }

    pub(super) async fn apply_events(&self, change: &Change) -> Result<Reply> {
        let events = &self.events;
        let sqs = &self.sqs;
        Ok(match change.clone() {
            Change::Create(New::Queue { name, attributes }, tags) => {
                let request = sqs
                    .create_queue()
                    .queue_name(name)
                    .set_attributes(Some(queue_attributes(attributes)));
                let url = text(
                    request
                        .set_tags(Some(HashMap::from_iter(tags)))
                        .send()
                        .await?
                        .queue_url(),
                );
                Reply {
                    address: self.read_queue(&url).await?.arn,
                    id: url,
                    ..Reply::default()
                }
            }
            Change::Create(New::Rule { name, pattern }, tags) => {
                let request = events
                    .put_rule()
                    .name(name)
                    .event_pattern(pattern)
                    .state(bridge::RuleState::Disabled);
                Reply {
                    id: text(
                        request
                            .set_tags(Some(tag_list(tags)?))
                            .send()
                            .await?
                            .rule_arn(),
                    ),
                    ..Reply::default()
                }
            }
            Change::Edit(Kind::Queue, url, Edit::Tag(tags)) => {
                send!(
                    sqs.tag_queue()
                        .queue_url(url)
                        .set_tags(Some(HashMap::from_iter(tags)))
                )
            }
            Change::Edit(Kind::Rule, arn, Edit::Tag(tags)) => {
                send!(
                    events
                        .tag_resource()
                        .resource_arn(arn)
                        .set_tags(Some(tag_list(tags)?))
                )
            }
            Change::Edit(_, url, Edit::SetAttributes(attributes)) => {
                send!(
                    sqs.set_queue_attributes()
                        .queue_url(url)
                        .set_attributes(Some(queue_attributes(attributes)))
                )
            }
            // These two answer 200 even when an entry fails.
            Change::Edit(_, _, Edit::PutTarget { rule, id, arn }) => {
                let answer = events
                    .put_targets()
                    .rule(rule)
                    .targets(bridge::Target::builder().id(id).arn(arn).build()?)
                    .send()
                    .await?;
                entry_result(
                    answer
                        .failed_entries()
                        .first()
                        .map(|entry| (entry.error_code(), entry.error_message())),
                )?
            }
            Change::Edit(_, _, Edit::RemoveTargets { rule, ids }) => {
                let answer = events
                    .remove_targets()
                    .rule(rule)
                    .set_ids(Some(ids))
                    .send()
                    .await?;
                entry_result(
                    answer
                        .failed_entries()
                        .first()
                        .map(|entry| (entry.error_code(), entry.error_message())),
                )?
            }
            Change::Delete(Kind::Queue, url) => send!(sqs.delete_queue().queue_url(url)),
            Change::Delete(Kind::Rule, arn) => {
                send!(
                    events
                        .delete_rule()
                        .name(arn.rsplit('/').next().unwrap_or_default())
                )
            }
            _ => return Err(Error::unsupported(change)),
        })
    }
}

fn entry_result(failure: Option<(Option<&str>, Option<&str>)>) -> Result<Reply> {
    failure.map_or(Ok(Reply::default()), |(code, message)| {
        Err(Error {
            code: text(code),
            message: text(message),
        })
    })
}

fn queue_attributes(attributes: Tags) -> HashMap<QueueAttributeName, String> {
    attributes
        .into_iter()
        .map(|(key, value)| (key.as_str().into(), value))
        .collect()
}

fn tag_list(tags: Tags) -> Result<Vec<bridge::Tag>> {
    tags.into_iter()
        .map(|(key, value)| Ok(bridge::Tag::builder().key(key).value(value).build()?))
        .collect()
}
