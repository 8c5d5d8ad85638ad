//! The chart among the real parts of a cluster: kube-proxy, a current CoreDNS and runc.

use tombolo_lab::{Tool, tools};

#[path = "../support/mod.rs"]
mod support;

mod families;
mod load_balancers;
mod runc;

#[test]
fn pods_resolve_our_names_through_a_current_coredns() {
    tools::path(Tool::CoreDnsCurrent).unwrap();
    tombolo_lab::run(|lab| support::coredns::resolves_ours_and_the_rest(lab, Tool::CoreDnsCurrent));
}
