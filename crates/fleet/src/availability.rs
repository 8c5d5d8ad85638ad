//! Whether a live object works, by its status. The catalog says which function judges which kind.

use serde_json::Value;

use crate::Fault;
use crate::object::{items, text};

/// The reason of a copy that may yet come to work by itself.
pub(crate) const PROGRESSING: &str = "Progressing";
/// The reason of a copy whose own status says that it does not work.
const UNAVAILABLE: &str = "Unavailable";

/// The conditions that say, by convention, that an object works.
const GOOD: [&str; 6] = [
    "Accepted",
    "ResolvedRefs",
    "Programmed",
    "Valid",
    "Ready",
    "Available",
];
/// Those that say that it does not.
const BAD: [&str; 3] = ["Stalled", "Degraded", "Failed"];

type Verdict = Result<(), Fault>;

/// An object that reports nothing works.
pub(crate) fn conditions(object: &Value) -> Verdict {
    let status = &object["status"];
    if is_behind(object, status) {
        return unseen();
    }
    let ancestors = items(&status["ancestors"]);
    std::iter::once(status)
        .chain(ancestors)
        .try_for_each(|holder| usual_conditions(object, holder))
}

pub(crate) fn deployment(object: &Value) -> Verdict {
    let status = observed(object)?;
    let progress = condition(status, "Progressing");
    let stalled = progress.filter(|it| it["status"] == "False");
    let failure = condition(status, "ReplicaFailure").filter(|it| it["status"] == "True");
    if let Some(fault) = stalled.or(failure) {
        return unavailable(fault);
    }
    let updated = count(status, "updatedReplicas");
    let old = count(status, "replicas") - updated;
    // Pods that an autoscaler adds after a rollout do not make it unavailable while they start.
    let has_rolled_out = progress.is_some_and(|it| it["reason"] == "NewReplicaSetAvailable")
        && is_true(status, "Available");
    if has_rolled_out && old <= 0 {
        return Ok(());
    }
    enough(updated, replicas(object), "updated")?;
    if old > 0 {
        let ready = (count(status, "availableReplicas") - old).max(0);
        return progressing(format!(
            "{ready} of {updated} new pods are available, and {old} old ones remain"
        ));
    }
    enough(
        count(status, "availableReplicas"),
        replicas(object),
        "available",
    )
}

pub(crate) fn stateful_set(object: &Value) -> Verdict {
    let status = observed(object)?;
    let strategy = &object["spec"]["updateStrategy"];
    if strategy["type"] != "OnDelete" {
        let held_back = count(&strategy["rollingUpdate"], "partition");
        let wanted = replicas(object) - held_back;
        enough(count(status, "updatedReplicas"), wanted, "updated")?;
    }
    enough(count(status, "readyReplicas"), replicas(object), "ready")
}

pub(crate) fn daemon_set(object: &Value) -> Verdict {
    let status = observed(object)?;
    let wanted = count(status, "desiredNumberScheduled");
    if object["spec"]["updateStrategy"]["type"] != "OnDelete" {
        enough(count(status, "updatedNumberScheduled"), wanted, "updated")?;
    }
    enough(count(status, "numberAvailable"), wanted, "available")
}

pub(crate) fn replica_set(object: &Value) -> Verdict {
    let available = count(observed(object)?, "availableReplicas");
    enough(available, replicas(object), "available")
}

pub(crate) fn pod(object: &Value) -> Verdict {
    let status = &object["status"];
    match text(&status["phase"]) {
        "Succeeded" => Ok(()),
        "Failed" => Err(Fault::new(UNAVAILABLE, "it has failed")),
        _ if is_true(status, "Ready") => Ok(()),
        _ => progressing("it is not ready"),
    }
}

pub(crate) fn job(object: &Value) -> Verdict {
    let status = &object["status"];
    match condition(status, "Failed").filter(|it| it["status"] == "True") {
        Some(failed) => unavailable(failed),
        None if is_true(status, "Complete") || is_true(status, "Suspended") => Ok(()),
        None => progressing("it has not completed"),
    }
}

pub(crate) fn service(object: &Value) -> Verdict {
    if object["spec"]["type"] == "LoadBalancer" {
        load_balancer(object)?;
    }
    Ok(())
}

pub(crate) fn load_balancer(object: &Value) -> Verdict {
    if items(&object["status"]["loadBalancer"]["ingress"]).is_empty() {
        return progressing("it has no address");
    }
    Ok(())
}

pub(crate) fn claim(object: &Value) -> Verdict {
    match text(&object["status"]["phase"]) {
        "Bound" => Ok(()),
        "Lost" => Err(Fault::new(UNAVAILABLE, "it has lost its volume")),
        _ => progressing("it is not bound"),
    }
}

pub(crate) fn namespace(object: &Value) -> Verdict {
    if object["status"]["phase"] == "Terminating" {
        return Err(Fault::new(UNAVAILABLE, "it is being deleted"));
    }
    Ok(())
}

pub(crate) fn definition(object: &Value) -> Verdict {
    let status = &object["status"];
    match condition(status, "NamesAccepted").filter(|it| it["status"] == "False") {
        Some(refused) => unavailable(refused),
        None if is_true(status, "Established") => Ok(()),
        None => progressing("it is not established"),
    }
}

pub(crate) fn gateway(object: &Value) -> Verdict {
    let status = &object["status"];
    usual_conditions(object, status)?;
    if !is_true(status, "Programmed") {
        return progressing("it is not programmed");
    }
    items(&status["listeners"]).iter().try_for_each(|listener| {
        usual_conditions(object, listener)
            .map_err(|fault| fault.about(format_args!("listener {}", text(&listener["name"]))))
    })
}

/// Every parent that the route names must have accepted it. Entries of former parents do not count.
pub(crate) fn route(object: &Value) -> Verdict {
    let namespace = text(&object["metadata"]["namespace"]);
    let identity = |parent: &Value| {
        (
            parent["kind"].as_str().unwrap_or("Gateway").to_owned(),
            parent["namespace"].as_str().unwrap_or(namespace).to_owned(),
            ["name", "sectionName", "port"].map(|field| parent[field].clone()),
        )
    };
    for parent in items(&object["spec"]["parentRefs"]) {
        let wanted = identity(parent);
        let name = format!("{} {}/{}", wanted.0, wanted.1, text(&parent["name"]));
        let mut entries = items(&object["status"]["parents"]).iter();
        let Some(entry) = entries.find(|entry| identity(&entry["parentRef"]) == wanted) else {
            return progressing(format!("{name} has not accepted it; does that exist?"));
        };
        usual_conditions(object, entry).map_err(|fault| fault.about(&name))?;
        if !is_true(entry, "Accepted") {
            return progressing(format!("{name} has not accepted it"));
        }
    }
    Ok(())
}

fn usual_conditions(object: &Value, holder: &Value) -> Verdict {
    for condition in items(&holder["conditions"]) {
        let kind = text(&condition["type"]);
        let is_good = GOOD.contains(&kind);
        if is_good && is_behind(object, condition) {
            return unseen();
        }
        match text(&condition["status"]) {
            "False" if is_good => return unavailable(condition),
            "True" if BAD.contains(&kind) => return unavailable(condition),
            "Unknown" if is_good => return progressing(describe(condition)),
            "True" if kind == "Reconciling" => return progressing(describe(condition)),
            _ => {}
        }
    }
    Ok(())
}

/// The status of a kind whose controller always says which generation it has seen.
fn observed(object: &Value) -> Result<&Value, Fault> {
    let status = &object["status"];
    if count(status, "observedGeneration") < count(&object["metadata"], "generation") {
        unseen()?;
    }
    Ok(status)
}

fn is_behind(object: &Value, report: &Value) -> bool {
    let generation = count(&object["metadata"], "generation");
    report["observedGeneration"]
        .as_i64()
        .is_some_and(|observed| observed < generation)
}

fn condition<'v>(holder: &'v Value, kind: &str) -> Option<&'v Value> {
    items(&holder["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind)
}

fn is_true(holder: &Value, kind: &str) -> bool {
    condition(holder, kind).is_some_and(|condition| condition["status"] == "True")
}

/// A member may send any number, so it is kept small enough to compute with.
fn count(holder: &Value, field: &str) -> i64 {
    let number = holder[field].as_i64().unwrap_or_default();
    number.clamp(0, i64::MAX / 4)
}

fn replicas(object: &Value) -> i64 {
    match &object["spec"]["replicas"] {
        Value::Null => 1,
        _ => count(&object["spec"], "replicas"),
    }
}

fn enough(have: i64, wanted: i64, what: &str) -> Verdict {
    if have < wanted {
        return progressing(format!("{have} of {wanted} pods are {what}"));
    }
    Ok(())
}

fn describe(condition: &Value) -> String {
    let [kind, status, reason, message] =
        ["type", "status", "reason", "message"].map(|field| text(&condition[field]));
    let description = format!("{kind}={status} ({reason}): {message}");
    description.trim_end_matches([':', ' ']).to_owned()
}

fn unseen() -> Verdict {
    progressing("its controller has not seen the latest change")
}

fn progressing(message: impl Into<String>) -> Verdict {
    Err(Fault::new(PROGRESSING, message))
}

fn unavailable(condition: &Value) -> Verdict {
    Err(Fault::new(UNAVAILABLE, describe(condition)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reason(judge: fn(&Value) -> Verdict, spec: Value, status: Value) -> &'static str {
        let metadata = json!({ "namespace": "shop", "generation": 2 });
        let object = json!({ "metadata": metadata, "spec": spec, "status": status });
        judge(&object).map_or_else(|fault| fault.reason, |()| "Available")
    }

    fn condition(kind: &str, status: &str, reason: &str) -> Value {
        json!({ "type": kind, "status": status, "reason": reason, "observedGeneration": 2 })
    }

    #[test]
    fn a_deployment_is_available_once_its_new_pods_are_and_its_old_ones_have_gone() {
        let of = |observed: i64, [all, updated, available]: [i64; 3], progress: &str| {
            let is_stalled = progress == "ProgressDeadlineExceeded";
            let conditions = [
                condition("Available", "True", ""),
                condition(
                    "Progressing",
                    if is_stalled { "False" } else { "True" },
                    progress,
                ),
            ];
            let status = json!({
                "observedGeneration": observed, "replicas": all, "updatedReplicas": updated,
                "availableReplicas": available, "conditions": conditions,
            });
            reason(deployment, json!({ "replicas": 2 }), status)
        };
        assert_eq!(of(2, [2, 2, 2], "ReplicaSetUpdated"), "Available");
        assert_eq!(of(1, [2, 2, 2], "NewReplicaSetAvailable"), PROGRESSING);
        assert_eq!(of(2, [2, 0, 2], "NewReplicaSetAvailable"), PROGRESSING);
        assert_eq!(of(2, [3, 1, 2], "ReplicaSetUpdated"), PROGRESSING);
        assert_eq!(of(2, [2, 2, 1], "ReplicaSetUpdated"), PROGRESSING);
        assert_eq!(of(2, [2, 2, 1], "NewReplicaSetAvailable"), "Available");
        assert_eq!(of(2, [3, 1, 2], "ProgressDeadlineExceeded"), UNAVAILABLE);
    }

    #[test]
    fn other_workloads_follow_their_strategies() {
        let set = |strategy: Value| {
            let status =
                json!({ "observedGeneration": 2, "updatedReplicas": 1, "readyReplicas": 3 });
            let spec = json!({ "replicas": 3, "updateStrategy": strategy });
            reason(stateful_set, spec, status)
        };
        assert_eq!(set(json!({})), PROGRESSING);
        assert_eq!(
            set(json!({ "rollingUpdate": { "partition": 2 } })),
            "Available"
        );
        assert_eq!(set(json!({ "type": "OnDelete" })), "Available");

        let daemons = |available: i64| {
            let status = json!({
                "observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": available,
            });
            reason(daemon_set, json!({}), status)
        };
        assert_eq!([daemons(1), daemons(2)], [PROGRESSING, "Available"]);

        let ended = |kind| {
            reason(
                job,
                json!({}),
                json!({ "conditions": [condition(kind, "True", "")] }),
            )
        };
        assert_eq!(
            ["Complete", "Failed", "FailureTarget"].map(ended),
            ["Available", UNAVAILABLE, PROGRESSING]
        );
    }

    #[test]
    fn a_route_needs_each_parent_that_it_names_and_no_other() {
        let entry = |name: &str, resolved: &str| {
            let conditions = [
                condition("Accepted", "True", ""),
                condition("ResolvedRefs", resolved, ""),
            ];
            json!({ "parentRef": { "name": name, "namespace": "shop" }, "conditions": conditions })
        };
        let of = |parents: Value| {
            let spec = json!({ "parentRefs": [{ "name": "edge" }] });
            reason(route, spec, json!({ "parents": parents }))
        };
        assert_eq!(
            of(json!([entry("old", "False"), entry("edge", "True")])),
            "Available"
        );
        assert_eq!(of(json!([entry("edge", "False")])), UNAVAILABLE);
        assert_eq!(of(json!([entry("old", "True")])), PROGRESSING);
        let mut stale = entry("edge", "True");
        stale["conditions"][0]["observedGeneration"] = json!(1);
        assert_eq!(of(json!([stale])), PROGRESSING);
    }

    #[test]
    fn other_kinds_follow_the_usual_conditions() {
        let of = |kind, status| {
            let status = json!({ "conditions": [condition(kind, status, "")] });
            reason(conditions, json!({}), status)
        };
        assert_eq!(reason(conditions, json!({}), Value::Null), "Available");
        assert_eq!(of("Ready", "True"), "Available");
        assert_eq!(of("Ready", "False"), UNAVAILABLE);
        assert_eq!(of("Ready", "Unknown"), PROGRESSING);
        assert_eq!(of("Stalled", "True"), UNAVAILABLE);
        assert_eq!(of("ScalingActive", "False"), "Available");
        let refused =
            json!({ "ancestors": [{ "conditions": [condition("Accepted", "False", "")] }] });
        assert_eq!(reason(conditions, json!({}), refused), UNAVAILABLE);
    }
}
