//! Clusters that lack a kind, forbid one, or go away.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Command;

use anyhow::{Result, ensure};
use tombolo_lab::{Cluster, Setup, curl};

use crate::support::*;

#[test]
fn missing_kinds_are_logged_once_and_picked_up_and_an_outage_stops_nothing() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        let tombolo = on_host(lab, &cluster, "--lease-duration 3s")?;
        cluster.install_gateway_api()?;
        cluster.apply(
            &(class("tombolo", "tombolo.dev/gateway")
                + &gateway("web", "tombolo", 8080)
                + &redirect("a", "web", 301)),
        )?;
        condition(&cluster, "httproute a", "/parents/0", "Accepted=True")?;
        answers("http://127.0.0.1:8080/", 301)?;
        ensure!(tombolo.logs().matches("not reading httproutes").count() == 1);

        cluster.stop_api_server();
        tombolo.wait_for_log("lost the Lease")?;
        ensure!(
            curl("http://127.0.0.1:8080/")?.status == 301
                && curl("http://127.0.0.1:9900/readyz")?.status == 200
        );

        // The new API server's cache starts after the versions that tombolo holds, so its watches
        // expire.
        tombolo.signal(tombolo_lab::Signal::SIGSTOP)?;
        cluster.start_api_server()?;
        cluster.kubectl("delete httproute a")?;
        cluster.apply(&redirect("b", "web", 302))?;
        cluster.stop_api_server();
        cluster.start_api_server()?;
        tombolo.signal(tombolo_lab::Signal::SIGCONT)?;
        answers("http://127.0.0.1:8080/", 302)?;
        condition(&cluster, "httproute b", "/parents/0", "Accepted=True").map(drop)
    });
}

#[test]
fn a_first_sync_that_is_stuck_names_the_resource_and_serves_nothing() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        cluster.kubectl("create serviceaccount weak")?;
        cluster.kubectl("create clusterrole weak --verb list,watch --resource services")?;
        cluster.kubectl(
            "create clusterrolebinding weak --clusterrole weak --serviceaccount default:weak",
        )?;
        let run = |more: &str| {
            lab.tombolo(&format!(
                "run --kubeconfig {} {more}",
                cluster.kubeconfig_for("default", "weak")?.display()
            ))
        };

        let waiting = run("")?;
        becomes(true, || {
            Ok(curl("http://127.0.0.1:9900/readyz")?
                .body
                .contains("waiting for endpointslices.discovery.k8s.io ("))
        })?;
        ensure!(
            curl("http://127.0.0.1:9900/readyz")?.status == 503
                && curl("http://127.0.0.1:9900/healthz")?.status == 200
        );
        ensure!(curl("http://127.0.0.1:9900/listenz")?.status == 503);

        let bounded = run("--sync-timeout 3s --admin-listen 127.0.0.1:0 --dns-listen 127.0.0.1:0")?;
        ensure!(bounded.wait()?.code() == Some(1));
        ensure!(
            bounded
                .wait_for_log("the first sync did not finish")?
                .contains("endpointslices.discovery.k8s.io")
        );

        cluster.kubectl("create clusterrole slices --verb list,watch --resource endpointslices")?;
        cluster.kubectl(
            "create clusterrolebinding slices --clusterrole slices --serviceaccount default:weak",
        )?;
        ensure!(ready(waiting)?.logs().matches("\"secrets\"").count() == 1);
        Ok(())
    });
}

#[test]
fn crds_that_serve_only_an_older_version_work_and_lists_are_paged() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::gateway_api())?;
        let routes: String = (0..260)
            .map(|n| gateway_api("HTTPRoute", &format!("r{n}"), "parentRefs: [{name: web}]"))
            .collect();
        cluster.apply(
            &(class("tombolo", "tombolo.dev/gateway") + &gateway("web", "tombolo", 8080) + &routes),
        )?;
        cluster.kubectl(
            "delete crd listenersets.gateway.networking.k8s.io tlsroutes.gateway.networking.k8s.io",
        )?;
        cluster.kubectl(r#"patch crd gateways.gateway.networking.k8s.io --type json -p '[{"op":"replace","path":"/spec/versions/0/served","value":false}]'"#)?;
        becomes(true, || {
            Ok(cluster
                .kubectl("get --raw /apis/gateway.networking.k8s.io/v1/gateways")
                .is_err())
        })?;
        let _tombolo = on_host(lab, &cluster, "")?;
        becomes(true, || {
            let gateway = cluster.kubectl(
                "get --raw /apis/gateway.networking.k8s.io/v1beta1/namespaces/default/gateways/web",
            )?;
            Ok(gateway.contains(r#""attachedRoutes":260"#))
        })
    });
}

#[test]
fn with_kong_the_first_sync_waits_for_a_forbidden_kind_that_a_push_would_wipe_but_not_for_a_missing_one()
 {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        let kong = kong::Kong::start("127.0.0.1:8001", None)?;
        cluster.kubectl("create serviceaccount weak")?;
        grant(
            &cluster,
            "core",
            "--verb '*' --resource services,endpointslices,configmaps,secrets,leases",
        )?;
        grant(
            &cluster,
            "crds",
            "--verb list,watch --resource '*.configuration.konghq.com,*.gateway.networking.k8s.io'",
        )?;
        let kubeconfig = cluster.kubeconfig_for("default", "weak")?;
        let flags = "run --kong-admin-url http://127.0.0.1:8001 --kubeconfig";
        let tombolo = lab.tombolo(&format!("{flags} {}", kubeconfig.display()))?;

        tombolo_lab::eventually("Ingresses alone to be awaited", || {
            let body = curl("http://127.0.0.1:9900/readyz")?.body;
            ensure!(
                body.contains("waiting for ingresses.networking.k8s.io (") && !body.contains("), "),
                "{body}"
            );
            Ok(())
        })?;
        ensure!(kong.state().answers.is_empty());
        grant(
            &cluster,
            "ingresses",
            "--verb list,watch --resource ingresses",
        )?;
        tombolo.wait_for_log("pushed the configuration").map(drop)
    });
}

#[test]
fn another_controllers_policy_closes_its_route_and_is_awaited_while_it_is_forbidden() {
    tombolo_lab::run(|lab| {
        const URL: &str = "http://127.0.0.1:8080/";
        let cluster = lab.cluster(Setup::gateway_api())?;
        cluster.install_crd(
            "gateway.envoyproxy.io/v1alpha1",
            "SecurityPolicy",
            "securitypolicies",
            "Namespaced",
        )?;
        let policy = "---\n{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: SecurityPolicy, metadata: {name: login}, \
            spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: a}], jwt: {}}}";
        cluster.apply(
            &(class("tombolo", "tombolo.dev/gateway")
                + &gateway("web", "tombolo", 8080)
                + &redirect("a", "web", 301)
                + policy),
        )?;
        cluster.kubectl("create serviceaccount weak")?;
        grant(
            &cluster,
            "core",
            "--verb '*' --resource services,endpointslices,configmaps,secrets,leases,namespaces,ingresses,ingressclasses,*.gateway.networking.k8s.io",
        )?;
        let kubeconfig = cluster.kubeconfig_for("default", "weak")?;
        let run =
            |more: &str| lab.tombolo(&format!("run --kubeconfig {} {more}", kubeconfig.display()));

        let ignoring = ready(run("--ignore-kinds SecurityPolicy")?)?;
        answers(URL, 301)?;
        drop(ignoring);

        let waiting = run("")?;
        tombolo_lab::eventually("readiness to name the kind and the flag", || {
            let body = curl("http://127.0.0.1:9900/readyz")?.body;
            ensure!(
                body.contains("securitypolicies") && body.contains("--ignore-kinds"),
                "{body}"
            );
            Ok(())
        })?;
        ensure!(curl(URL).is_err());

        grant(
            &cluster,
            "policies",
            "--verb list,watch --resource securitypolicies",
        )?;
        let _tombolo = ready(waiting)?;
        ensure!(curl(URL)?.status == 500);
        cluster.kubectl("delete securitypolicy login")?;
        answers(URL, 301).map(drop)
    });
}

#[test]
fn the_api_server_is_called_through_https_proxy_unless_no_proxy_names_it() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        let proxy = TcpListener::bind("127.0.0.1:3128")?;
        proxy.set_nonblocking(true)?;
        let run = |no_proxy: &str| {
            let mut command = Command::new(tombolo_lab::tombolo_binary()?);
            command
                .args(["run", "--kubeconfig"])
                .arg(cluster.kubeconfig());
            command
                .env_clear()
                .env("HTTPS_PROXY", "http://127.0.0.1:3128")
                .env("NO_PROXY", no_proxy);
            lab.spawn("tombolo", &mut command)
        };
        drop(ready(run(&format!(
            "corp.test,{}",
            cluster.api_address().ip()
        ))?)?);
        ensure!(proxy.accept().is_err());

        let _tombolo = run("corp.test")?;
        let (call, _) = tombolo_lab::eventually("a call to the proxy", || Ok(proxy.accept()?))?;
        let line = BufReader::new(call).lines().next().transpose()?;
        assert_eq!(
            line,
            Some(format!("CONNECT {} HTTP/1.1", cluster.api_address()))
        );
        Ok(())
    });
}

/// Gives rights to the ServiceAccount `weak`.
fn grant(cluster: &Cluster, name: &str, rights: &str) -> Result<String> {
    cluster.kubectl(&format!("create clusterrole {name} {rights}"))?;
    cluster.kubectl(&format!(
        "create clusterrolebinding {name} --clusterrole {name} --serviceaccount default:weak"
    ))
}
