//! An old CoreDNS in front of the DNS server. `--test cluster` has a current one.

use tombolo_lab::Tool;
use tombolo_lab::fleet::printed;

#[test]
fn pods_resolve_our_names_through_coredns() {
    tombolo_lab::run(|lab| crate::support::coredns::resolves_ours_and_the_rest(lab, Tool::CoreDns));
}

#[test]
fn the_stub_has_forms_for_managed_clusters() -> anyhow::Result<()> {
    let data = |flags: &str| -> anyhow::Result<serde_json::Value> {
        let text = printed(&format!(
            "dns stub --server 10.96.0.53 --dns-zone xcc.test {flags}"
        ))?;
        Ok(serde_json::from_str::<serde_json::Value>(&text)?["data"].take())
    };
    let custom = data("--form coredns-custom")?;
    assert!(
        custom["tombolo.server"]
            .to_string()
            .contains("forward . 10.96.0.53")
    );
    assert_eq!(
        data("--form stub-domains")?["stubDomains"],
        r#"{"xcc.test":["10.96.0.53"]}"#
    );
    let refusal = data("--form stub-domains --dns-route-zone example.com").unwrap_err();
    assert!(refusal.to_string().contains("cannot pass on names"));
    Ok(())
}
