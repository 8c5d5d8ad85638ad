//! Placements on a hub and three members. The members are set up once, as the manual says, and the
//! parts then run on them in turn.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod manual;
mod objects;
mod shell;

use tombolo_lab::Setup;

use shell::Fleet;

#[test]
fn manifests_are_placed_in_stages_and_kept_in_step() {
    tombolo_lab::run(|lab| {
        let member = Setup::full();
        let [hub, east, west, north] =
            lab.clusters([Setup::api_server(), member, member, member])?;
        let fleet = Fleet::new(lab, hub, [east, west, north])?;
        manual::serves_from_three_members(&fleet)?;
        commands::explain_and_check_see_each_member(&fleet)?;
        let hub = manual::undoes_a_bad_image(&fleet)?;
        objects::are_placed_as_kubectl_would(&fleet)?;
        objects::drift_is_repaired_and_controllers_are_not_fought(&fleet)?;
        objects::pass_between_hub_objects(&fleet)?;
        let _hub = objects::need_no_write_from_a_new_leader(&fleet, hub)?;
        objects::go_with_their_watches(&fleet)
    });
}
