//! `explain`, `status`, `check` and `diff` on a hub that was joined as the manual says.

use anyhow::{Result, ensure};

use crate::shell::{Fleet, has};
use crate::support::gateway_api;

pub fn explain_and_check_see_each_member(fleet: &Fleet<'_>) -> Result<()> {
    let [east, west, _] = &fleet.members;
    // West keeps its Secrets from the hub, which has no change for it just now.
    let narrow = "tombolo fleet join west | kubectl --context west apply -f -";
    let role = west.kubectl("get clusterrole tombolo-fleet -o jsonpath={.rules}")?;
    fleet.run(narrow)?;
    let shown = fleet.run("tombolo explain https://shop.fleet.test/")?;
    has(
        &shown,
        &["Member default/north", "the hub may not read its Secrets"],
    )?;
    ensure!(
        shown.matches("is ready").count() >= 3 && !shown.contains("WARN"),
        "{shown}"
    );
    fleet.write("rules.json", &format!(r#"{{"rules": {role}}}"#))?;
    fleet.run("kubectl --context west patch clusterrole tombolo-fleet --patch-file rules.json")?;

    let astray = "parentRefs: [{name: shpo}], hostnames: [astray.test]";
    east.apply(&gateway_api("HTTPRoute", "astray", astray))?;
    let shown = fleet.run_to(1, "tombolo explain http://astray.test/")?;
    has(
        &shown,
        &[
            "HTTPRoute default/astray is not attached here",
            "default/shpo, which does not exist",
        ],
    )?;
    ensure!(
        shown.matches("FAIL").count() == 1 && shown.matches("has no route for").count() == 2,
        "{shown}"
    );
    let shown = fleet.run("tombolo status")?;
    ensure!(shown.matches("Ok").count() == 3, "{shown}");

    let place = "tombolo fleet place shop -f typo --base examples/fleet/placement.yaml";
    fleet.run("cp -r shop typo")?;
    let shown = fleet.run(&format!("{place} | tombolo check - --against-cluster"))?;
    has(
        &shown,
        &[
            "east: 10 objects, in stage 1",
            "north: 10 objects, in stage 2, with overrides of",
            "0 errors",
        ],
    )?;
    fleet.run("sed -i 's/gatewayClassName: tombolo/&\\n  adresses: []/; s/- name: shop-tls/- name: shop-tsl/' typo/shop.yaml")?;
    let shown = fleet.run_to(1, &format!("{place} | tombolo check - --against-cluster"))?;
    has(&shown, &["adresses"])?;

    // Diff shows that a Secret changes, but not how, and what a member refuses.
    fleet.run(
        "rm typo/discount.yaml; sed -i 's/tls.key: .*/tls.key: aHVudGVyMg==/' typo/tls.yaml",
    )?;
    let shown = fleet.run_to(2, "tombolo fleet diff shop -f typo")?;
    has(
        &shown,
        &[
            "(hidden, new)",
            "north: Discount shop/spring would be deleted",
            "discounts.shop.example.com would be left in place",
            "Gateway shop/shop would fail",
        ],
    )?;
    ensure!(
        !shown.contains("aHVudGVyMg") && !shown.contains("LS0tLS1CRUdJT"),
        "{shown}"
    );
    Ok(())
}
