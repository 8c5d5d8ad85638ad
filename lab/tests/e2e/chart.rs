//! The Helm chart, with its pods run under their own ServiceAccounts.

use anyhow::{Context, Result, ensure};
use tombolo_lab::fleet::printed;
use tombolo_lab::{Cluster, Load, Setup, dig, eventually};

use crate::support::fleet::{join, placed, reason, shows};
use crate::support::kong::Kong;
use crate::support::*;

const INGRESS: &str = "---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {nginx.ingress.kubernetes.io/no-such-thing: x}}
spec: {ingressClassName: tombolo, defaultBackend: {service: {name: web, port: {number: 80}}}}
";

#[test]
fn a_release_serves_through_upgrade_rollback_and_eviction_with_no_request_denied() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        cluster.kubectl("create namespace xcc-dns")?;
        cluster.kubectl("create namespace tombolo-system")?;
        cluster.kubectl(
            "label namespace tombolo-system pod-security.kubernetes.io/enforce=restricted",
        )?;
        install_kong_crds(&cluster)?;
        let values = "--set dns.replicas=1,dns.routeZones={xcc.test}";
        cluster.install_chart(values)?;
        let slice = dns_slice("db", "db.xcc.test", "IPv4", &["10.245.0.9".to_owned()]);
        cluster.apply(&format!("{SHOP}{INGRESS}{slice}"))?;
        cluster.kubectl("wait --for=condition=Programmed gateway/shop --timeout=90s")?;
        let gateway = cluster.load_balancer("default", "tombolo-shop")?;
        answers(
            &format!("-H 'Host: shop.xcc.test' http://{gateway}:8080/"),
            200,
        )?;
        serves_the_ingress(&cluster)?;
        let dns = cluster.kubectl(
            "get service tombolo-dns -n tombolo-system -o jsonpath={.spec.clusterIP}:53",
        )?;
        becomes(["10.245.0.9"], || dig(&dns, "db.xcc.test", "A"))?;
        becomes([gateway.as_str()], || dig(&dns, "shop.xcc.test", "A"))?;

        let load = Load::start(&format!("{gateway}:8080"), "shop.xcc.test", None)?;
        for change in [
            "upgrade tombolo charts/tombolo --reuse-values --set image.tag=next",
            "rollback tombolo",
        ] {
            let old = cluster
                .kubectl("get pods -n tombolo-system -o name")?
                .replace('\n', " ");
            cluster.helm(&format!("{change} -n tombolo-system --wait"))?;
            becomes("", || {
                cluster.kubectl(&format!(
                    "get {old} -n tombolo-system --ignore-not-found -o name"
                ))
            })?;
        }
        let evicted = eventually("a leader", || leader(&cluster))?;
        let eviction = format!(
            r#"{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{evicted}"}}}}"#
        );
        let path = format!("/api/v1/namespaces/tombolo-system/pods/{evicted}/eviction");
        let body = lab.write("body", eviction)?;
        eventually("the budget to allow it", || {
            cluster.kubectl(&format!("create --raw {path} -f {}", body.display()))
        })?;
        becomes(true, || Ok(leader(&cluster)? != evicted))?;
        cluster.apply(&crate::support::gateway("brief", "tombolo", 81))?;
        condition(&cluster, "gateway brief", "", "Programmed=True")?;
        cluster.apply(&class("other", "example.com/other"))?;
        cluster.kubectl(
            "patch gateway brief --type merge -p '{\"spec\": {\"gatewayClassName\": \"other\"}}'",
        )?;
        becomes("", || {
            cluster.kubectl("get service tombolo-brief --ignore-not-found -o name")
        })?;
        println!("{} requests, and none failed", load.finish()?);

        assert_eq!(denied(&cluster)?, 0);
        ensure!(
            cluster
                .kubectl(&format!("get nodes {}", as_role("proxy")))
                .is_err()
        );
        ensure!(
            denied(&cluster)? > 0,
            "the API server does not count denials"
        );
        let granted = cluster.kubectl(&format!(
            "auth can-i --list -n tombolo-system --no-headers {}",
            as_role("proxy")
        ))?;
        for line in granted
            .lines()
            .filter(|line| !line.starts_with("selfsubject"))
        {
            ensure!(line.ends_with("[get]"), "the proxy may do {line}");
        }

        cluster.helm("uninstall tombolo -n tombolo-system")?;
        cluster
            .kubectl("delete services,endpointslices -A -l app.kubernetes.io/managed-by=tombolo")?;
        cluster.kubectl("delete namespace tombolo-system --timeout 90s")?;
        let left = cluster
            .kubectl("get services,endpointslices,clusterroles,clusterrolebindings,ingressclasses -A -o name")?;
        ensure!(!left.contains("tombolo"), "{left}");
        cluster
            .kubectl("delete gateway/shop httproute/shop ingress/shop --timeout 30s")
            .map(drop)
    });
}

#[test]
fn watched_namespaces_are_read_through_roles_and_missing_crds_are_explained() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        let values = "--set pods.replicas=1,watchNamespaces={default},dns.namespaces={default}";
        let notes = cluster.install_chart(values)?;
        ensure!(notes.contains("lacks the Gateway API's CRDs"), "{notes}");
        cluster.apply(&(backend("web", 80) + INGRESS))?;
        serves_the_ingress(&cluster)?;

        cluster.install_gateway_api()?;
        cluster.helm("upgrade tombolo charts/tombolo -n tombolo-system --reuse-values")?;
        cluster.apply(&gateway("shop", "tombolo", 80))?;
        condition(&cluster, "gateway shop", "", "Programmed=True")?;
        assert_eq!(denied(&cluster)?, 0);
        let reads_only_those = |role| {
            ensure!(
                may(&cluster, role, "list secrets -n default")?
                    && may(&cluster, role, "list secrets -n tombolo-system")?
                    && !may(&cluster, role, "list secrets -n kube-system")?
            );
            Ok(())
        };
        reads_only_those("controller")?;
        ensure!(!may(&cluster, "proxy", "list secrets -n default")?);

        cluster.install_chart(&format!(
            "{values},rbac.clusterRoles=false,dns.enabled=false,image.tag=next"
        ))?;
        reads_only_those("proxy")?;
        let global = cluster.kubectl(
            "get clusterroles,clusterrolebindings,ingressclasses,gatewayclasses -o name",
        )?;
        ensure!(!global.contains("tombolo"), "{global}");
        becomes(2, || {
            Ok(cluster
                .kubectl("get pods -n tombolo-system -o name")?
                .lines()
                .count())
        })?;
        serves_the_ingress(&cluster)
    });
}

#[test]
fn kong_takes_the_place_of_the_proxy() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        let kong = Kong::start("10.245.0.1:8001", None)?;
        kong.state().token = Some("secret".to_owned());
        cluster.kubectl("create namespace tombolo-system")?;
        cluster
            .kubectl("create secret generic kong -n tombolo-system --from-literal token=secret")?;
        cluster.install_chart(
            "--set pods.replicas=1,dns.enabled=false,kong.adminUrls={http://10.245.0.1:8001},kong.tokenSecret=kong",
        )?;
        cluster.apply(&(backend("web", 80) + INGRESS))?;
        becomes(1, || Ok(kong.routes()?.len()))?;
        assert_eq!(
            cluster.kubectl(
                "get deployments -n tombolo-system -o jsonpath={.items[*].metadata.name}"
            )?,
            "tombolo-controller"
        );
        assert_eq!(denied(&cluster)?, 0);
        Ok(())
    });
}

#[test]
fn a_hub_keeps_kubeconfigs_from_its_proxies_and_its_crds_after_an_uninstall() {
    tombolo_lab::run(|lab| {
        let hub = lab.cluster(Setup::node())?;
        for (values, cause) in [
            ("fleet.enabled=true", "Set secretNamespaces"),
            ("proxy.replica=3", "replica"),
            ("peers.enabled=true", "needs clusterName"),
        ] {
            let refusal = hub
                .install_chart(&format!("--set {values}"))
                .err()
                .context("it was installed")?
                .to_string();
            ensure!(
                refusal
                    .split_once("Error:")
                    .is_some_and(|(_, error)| error.contains(cause)),
                "{refusal}"
            );
        }
        hub.kubectl("create namespace edge")?;
        let notes = hub.install_chart(
            "--set pods.replicas=1,dns.enabled=false,fleet.enabled=true,secretNamespaces={edge}",
        )?;
        ensure!(notes.contains("dns.routeZones is empty"), "{notes}");
        for role in ["proxy", "controller"] {
            assert_eq!(
                may(&hub, role, "list secrets -n edge")?,
                role == "controller"
            );
            ensure!(
                !may(&hub, role, "list secrets -n default")?
                    && !may(&hub, role, "get secrets -n default")?
            );
        }
        join(&hub, &hub, "east", "--kinds ConfigMap")?;
        hub.apply(&placed(
            "ConfigMap",
            "settings",
            "",
            "cluster: east, data: {a: b}",
        ))?;
        reason(&hub, "configmap.components settings", "Placed")?;
        assert_eq!(denied(&hub)?, 0);

        let crds = hub.kubectl("get crds -o name")?;
        hub.helm("uninstall tombolo -n tombolo-system")?;
        assert_eq!(hub.kubectl("get crds -o name")?, crds);
        becomes("", || {
            hub.kubectl("get pods -n tombolo-system -l app.kubernetes.io/component=fleet -o name")
        })?;
        let objects = lab.write("objects.yaml", hub.kubectl("get fleet -A -o yaml")?)?;
        hub.kubectl(&format!(
            r#"patch -f {} --type merge -p '{{"metadata": {{"finalizers": null}}}}'"#,
            objects.display()
        ))?;
        hub.kubectl("delete configmap.components settings --timeout 30s")?;
        assert_eq!(
            hub.kubectl("get configmap settings -o jsonpath={.data.a}")?,
            "b"
        );
        Ok(())
    });
}

#[test]
fn a_release_publishes_its_peer_and_names_its_exposed_dns_server() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::node())?;
        cluster.install_chart(
            "--set pods.replicas=1,clusterName=east,peers.enabled=true \
             --set dns.expose=true,dns.nameServers={ns.xcc.test=198.51.100.53}",
        )?;
        let dns = cluster.load_balancer("tombolo-system", "tombolo-dns-public")? + ":53";
        becomes(["ns.xcc.test."], || dig(&dns, "xcc.test", "NS"))?;
        assert_eq!(dig(&dns, "ns.xcc.test", "A")?, ["198.51.100.53"]);

        let address = cluster.load_balancer("tombolo-system", "tombolo-peers")?;
        shows(
            &cluster,
            "peer east",
            ".spec.addresses[*]",
            &format!("{address}:15443"),
        )?;
        condition(&cluster, "peer east", "", "Reachable=True")?;
        let kubeconfig = cluster.kubeconfig().display();
        let said = printed(&format!(
            "fleet drain east --timeout 1m --kubeconfig {kubeconfig}"
        ))?;
        ensure!(said.ends_with("and idle.\n"), "{said}");
        assert_eq!(denied(&cluster)?, 0);
        ensure!(!may(&cluster, "controller", "patch peers/west -A")?);
        Ok(())
    });
}

fn serves_the_ingress(cluster: &Cluster) -> Result<()> {
    let address = cluster.load_balancer("tombolo-system", "ingress-tombolo")?;
    answers(&format!("http://{address}/"), 200)?;
    becomes(address, || {
        cluster.kubectl("get ingress shop -o jsonpath={.status.loadBalancer.ingress[0].ip}")
    })?;
    becomes(false, || Ok(events(cluster, "shop")?.is_empty()))
}

/// The pod that holds the controller's Lease.
fn leader(cluster: &Cluster) -> Result<String> {
    let holders = cluster.kubectl("get leases -n tombolo-system -o jsonpath={..holderIdentity}")?;
    let holder = holders
        .split(' ')
        .find(|holder| holder.starts_with("tombolo-controller-"));
    Ok(holder
        .and_then(|holder| holder.split_once('_'))
        .context("nobody leads")?
        .0
        .to_owned())
}

/// How many requests the API server has refused to authorise, of any client.
fn denied(cluster: &Cluster) -> Result<u64> {
    let metrics = cluster.kubectl("get --raw /metrics")?;
    let series: Vec<_> = metrics
        .lines()
        .filter(|line| line.starts_with("authorization_attempts_total{"))
        .collect();
    ensure!(
        !series.is_empty(),
        "the API server does not count authorisations"
    );
    let refused = series.iter().filter(|line| !line.contains("\"allowed\""));
    refused
        .map(|line| {
            Ok(line
                .rsplit(' ')
                .next()
                .context("no value")?
                .parse::<u64>()?)
        })
        .sum()
}

fn as_role(role: &str) -> String {
    format!("--as system:serviceaccount:tombolo-system:tombolo-{role}")
}

fn may(cluster: &Cluster, role: &str, what: &str) -> Result<bool> {
    match cluster.kubectl(&format!("auth can-i {what} {}", as_role(role))) {
        Err(error) if error.to_string().trim_end().ends_with("\nno") => Ok(false),
        answer => answer.map(|_| true),
    }
}
