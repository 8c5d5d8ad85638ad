//! The bastion host.

use super::{Plan, Planner, Todo, fail, remove};
use crate::change::{Change, New};
use crate::spec::Role;
use crate::world::{Instance, Kind, State};

impl<'a> Planner<'a> {
    pub(super) fn converge_bastion(self) -> Plan {
        let cluster = self.cluster;
        let subnets = self.subnets()?;
        let spec = &cluster.spec.bastion;
        let is_wanted = spec.enabled && subnets.iter().any(|subnet| !subnet.is_public);
        let kept = self.bastion().filter(|_| is_wanted);
        let live = self
            .owned(&self.world.bastions)
            .filter(|(_, bastion)| bastion.state.is_live());
        remove(
            Kind::Instance,
            live.map(|(id, _)| id)
                .filter(|id| kept.is_none_or(|(kept, _)| kept != *id)),
        )?;
        if !is_wanted {
            return Ok(());
        }
        let tags = cluster.tags(&format!("{}-bastion", cluster.name), "bastion");
        if let Some((id, bastion)) = kept {
            self.ensure_tags(Kind::Instance, id, tags)?;
            let is_pending = bastion.state == State::Pending;
            return if is_pending {
                Err(Todo::Wait(
                    "BastionCreationStarted",
                    format!("waiting for {id}"),
                ))
            } else {
                Ok(())
            };
        }

        let Some(subnet) = subnets.iter().find(|subnet| subnet.is_public) else {
            return fail("spec.bastion: a bastion needs a public subnet");
        };
        let Some(image) = Some(&spec.ami)
            .filter(|ami| !ami.is_empty())
            .or(self.world.bastion_image.as_ref())
        else {
            return fail(format!(
                "{} has no Ubuntu 24.04 image; set spec.bastion.ami",
                cluster.spec.region
            ));
        };
        let default_size = if cluster.spec.region == "us-east-1" {
            "t2.micro"
        } else {
            "t3.micro"
        };
        let instance = Instance {
            subnet: subnet.resource_id.clone(),
            image: image.clone(),
            size: if spec.instance_type.is_empty() {
                default_size
            } else {
                &spec.instance_type
            }
            .to_owned(),
            key: Some(
                cluster
                    .spec
                    .ssh_key_name
                    .as_deref()
                    .unwrap_or("default")
                    .to_owned(),
            )
            .filter(|key| !key.is_empty()),
            ..Instance::default()
        };
        let group = self
            .groups()
            .get(&Role::Bastion)
            .map(|id| id.to_string())
            .unwrap_or_default();
        // The bastions before it are part of the token, or AWS would answer with one of them. AWS
        // soon stops listing those, so the generation stands for each time that it was switched off
        // and on.
        let before = (
            self.world.bastions.keys().collect::<Vec<_>>(),
            cluster.generation,
        );
        let token = cluster.token((
            &instance.subnet,
            image,
            &instance.size,
            &instance.key,
            &group,
            &tags,
            before,
        ));
        Err(Change::Create(
            New::Bastion {
                instance,
                group,
                token,
            },
            tags,
        )
        .into())
    }

    /// Returns the bastion in the status if it lives, or else the first that does.
    pub(super) fn bastion(self) -> Option<(&'a String, &'a Instance)> {
        let live = self
            .world
            .bastions
            .iter()
            .filter(|(id, bastion)| self.is_ours(id) && bastion.state.is_live());
        live.min_by_key(|(id, _)| self.cluster.status["bastion"]["id"] != **id)
    }
}
