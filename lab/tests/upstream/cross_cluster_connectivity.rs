//! The original DNS server's manifests, with only the image and its arguments changed.

use anyhow::ensure;
use tombolo_lab::{Setup, dig};

use crate::support::*;

#[test]
fn tombolo_takes_the_place_of_the_original_server_under_its_role() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        let original = crate::read("cross-cluster-connectivity/dns-server-deployment.yaml")?;
        let swap = |line: &str| match line.trim().split_once(':') {
            Some(("image", _)) => "        image: tombolo\n".to_owned(),
            Some(("args", _)) => {
                "        args: [run, --roles, dns, --dns-listen, '0.0.0.0:53']\n".to_owned()
            }
            _ => format!("{line}\n"),
        };
        cluster.apply(&original.lines().map(swap).collect::<String>())?;
        cluster.apply(&dns_slice(
            "gateway",
            "*.gateway.a.team.clusters.xcc.test",
            "IPv4",
            &["10.0.0.1".to_owned()],
        ))?;
        let server = cluster
            .kubectl("-n xcc-dns get service dns-server -o jsonpath={.spec.clusterIP}")?
            + ":53";
        becomes(["10.0.0.1"], || {
            dig(&server, "web.gateway.a.team.clusters.xcc.test", "A")
        })?;

        let logs = || cluster.kubectl("-n xcc-dns logs deployment/dns-server");
        becomes(1, || {
            Ok(logs()?.matches("cannot take or renew the Lease").count())
        })?;
        ensure!(logs()?.contains("INFO ready"));
        let sample = crate::read("cross-cluster-connectivity/gateway-endpoint-slice.yaml")?;
        ensure!(
            check(&[], sample.as_bytes())?
                == (0, "1 object checked: 0 errors, 0 warnings\n".to_owned())
        );
        Ok(())
    });
}
