//! Puts a condition among those that an object has. Every controller's conditions pass through
//! here, so that all agree on when a time moves.

use serde_json::Value;

const TIME: &str = "lastTransitionTime";

/// Adds a condition, or replaces the one of its type where that stands. Returns whether the list
/// changed.
///
/// The condition gets the time `now` only if its status has flipped.
pub fn set_condition(conditions: &mut Vec<Value>, mut condition: Value, now: &str) -> bool {
    stamp(&mut condition, conditions, now);
    match conditions
        .iter_mut()
        .find(|old| old["type"] == condition["type"])
    {
        Some(old) if *old == condition => return false,
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
    true
}

/// Gives a condition the time of the live one that it repeats, or else `now`.
pub(super) fn stamp(condition: &mut Value, live: &[Value], now: &str) {
    let repeated = live
        .iter()
        .find(|old| old["type"] == condition["type"] && old["status"] == condition["status"]);
    let time = repeated.and_then(|old| old[TIME].as_str());
    condition[TIME] = time.unwrap_or(now).into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_keeps_its_place_and_its_time_until_it_flips() {
        let ready = |status, reason| json!({ "type": "Ready", "status": status, "reason": reason });
        let theirs = json!({ "type": "Theirs", "status": "True" });
        let mut all = Vec::new();
        assert!(set_condition(&mut all, ready("False", "A"), "t1"));
        all.push(theirs.clone());

        assert!(!set_condition(&mut all, ready("False", "A"), "t2"));
        assert!(set_condition(&mut all, ready("False", "B"), "t3"));
        assert_eq!(all[0]["reason"], "B");
        assert_eq!(all[0][TIME], "t1");

        assert!(set_condition(&mut all, ready("True", "B"), "t4"));
        assert_eq!(all[0][TIME], "t4");
        assert_eq!(all[1..], [theirs]);
    }
}
