//! TrafficPolicy in a cluster: the chart's CRD, status, and Secrets that come late.

use anyhow::ensure;
use tombolo_lab::{Setup, curl};

use crate::support::*;

fn policy(name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: tombolo.dev/v1alpha1, kind: TrafficPolicy, metadata: {{name: {name}}}, \
         spec: {{targetRefs: [{{kind: Gateway, name: shop}}], {spec}}}}}\n"
    )
}

#[test]
fn a_policy_is_closed_until_its_secret_comes_and_programmed_once_the_pods_run_it() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        in_pods(&cluster)?;
        cluster.apply(SHOP)?;
        let url = format!(
            "-H 'Host: shop.xcc.test' http://{}:8080/",
            cluster.load_balancer("default", "tombolo-shop")?
        );
        answers(&url, 200)?;
        let status = |name: &str, expected| {
            condition(
                &cluster,
                &format!("trafficpolicy {name}"),
                "/ancestors/0",
                expected,
            )
        };

        for refused in [
            "authentication: [{}]",
            "rateLimits: [{requests: 1, per: 1m, by: Header}]",
            "authentcation: []",
        ] {
            ensure!(cluster.apply(&policy("bad", refused)).is_err(), "{refused}");
        }
        cluster.apply(&policy(
            "staff",
            "authentication: [{basic: {secretName: staff}}]",
        ))?;
        answers(&url, 500)?;
        status("staff", "ResolvedRefs=False/InvalidSecret")?;
        condition(
            &cluster,
            "httproute shop",
            "/parents/0",
            "ResolvedRefs=False/PolicyNotApplied",
        )?;

        cluster.kubectl("create secret generic staff --from-literal auth=ada:{PLAIN}pw")?;
        status("staff", "Programmed=True")?;
        // Whichever pod gets them.
        for (flags, expected) in [("", 401), ("-u ada:pw", 200)].repeat(4) {
            ensure!(curl(&format!("{flags} {url}"))?.status == expected);
        }
        let table = cluster.kubectl("get trafficpolicies --no-headers")?;
        ensure!(
            table
                .split_whitespace()
                .take(4)
                .eq(["staff", "shop", "True", "True"]),
            "{table}"
        );

        // A pod that starts later is not ready before it has the Secret.
        cluster.kubectl("rollout restart deployment/tombolo-proxy -n tombolo-system")?;
        std::thread::scope(|scope| {
            let rolling =
                scope.spawn(|| roll_out(&cluster, "deployment/tombolo-proxy -n tombolo-system"));
            while !rolling.is_finished() {
                let reply = curl(&format!("-u ada:pw {url}"))?;
                ensure!(reply.status == 200, "{reply:?}");
            }
            rolling.join().expect("kubectl does not panic")
        })?;

        // This Service is no issuer.
        cluster.apply(&policy(
            "tokens",
            "authentication: [{jwt: {issuer: 'http://web', audiences: [shop]}}]",
        ))?;
        tombolo_lab::eventually("the policy to say what it waits for", || {
            let found = status("tokens", "Programmed=False/Pending")?;
            ensure!(
                found
                    .to_string()
                    .contains("has yet to get the issuer's keys"),
                "{found}"
            );
            Ok(())
        })
    });
}
