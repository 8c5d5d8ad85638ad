//! Other controllers' policies. None is applied, so one that may guard closes what it targets.

use tombolo_api::foreign::ForeignPolicy;
use tombolo_api::gateway::ReferenceGrant;
use tombolo_api::{ObjectRef, Str};

use crate::engine::{Context, Topic};
use crate::fault::Fault;

const UNSUPPORTED: &str = "UnsupportedPolicy";

/// The guarding policies on one object.
#[derive(Default)]
pub(crate) struct Closures(Vec<(Option<Str>, Fault)>);

impl Closures {
    /// Finds them, and warns of the policies that guard nothing. `sections` names the object's
    /// listeners, rules or ports.
    pub fn of(cx: &mut Context<'_>, id: &ObjectRef, sections: &[&Str]) -> Self {
        let mut policies: Vec<_> = cx
            .all::<ForeignPolicy>(Topic::ForeignPoliciesOf(id.clone()))
            .collect();
        policies.extend(cx.all::<ForeignPolicy>(Topic::ForeignPoliciesSelecting(id.kind)));
        let mut closures = Vec::new();
        for policy in policies {
            let own = &policy.meta.id;
            let Some(labels) = cx.labels(id) else { break };
            for target in &policy.targets {
                if !target.covers(id, labels) || !may_target(cx, own, id) {
                    continue;
                }
                let Some(field) = policy.guard else {
                    let message = format_args!(
                        "tombolo serves {id} without it, as it applies no {}",
                        own.kind
                    );
                    cx.warn(own, "IgnoredPolicy", "", message);
                    continue;
                };
                // A section that does not exist may be a slip for any that does.
                let section = target
                    .section
                    .clone()
                    .filter(|name| sections.contains(&name));
                closures.push((section, fault(own, field, id)));
            }
        }
        Self(closures)
    }

    /// Why the section of this name must be closed.
    pub fn on(&self, name: Option<&Str>) -> Option<&Fault> {
        let covers = |section: &Option<Str>| section.is_none() || section.as_ref() == name;
        let (_, fault) = self.0.iter().find(|(section, _)| covers(section))?;
        Some(fault)
    }
}

/// Or any namespace could close the routes of another.
fn may_target(cx: &mut Context<'_>, policy: &ObjectRef, target: &ObjectRef) -> bool {
    policy.namespace == target.namespace
        || cx
            .all::<ReferenceGrant>(Topic::GrantsIn(target.namespace.clone()))
            .any(|grant| grant.allows(policy, target))
}

fn fault(policy: &ObjectRef, field: &str, target: &ObjectRef) -> Fault {
    let kind = policy.kind;
    let message = format!(
        "{policy} guards {target} with its {field}, which tombolo cannot apply, so requests get 500; \
         --ignore-kinds={kind} serves them unguarded"
    );
    Fault::new(UNSUPPORTED, message)
}
