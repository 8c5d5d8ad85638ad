//! The chart's values for a takeover, in a proxy that reads the cluster itself, with only the chart's Roles.

use std::net::UdpSocket;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Authority, Cluster, Lab, Process, Setup, curl, eventually};

use super::{ingress, service};
use crate::support::kong::items;
use crate::support::*;

const VALUES: &str = "
watchNamespaces: [default]
dns: {enabled: false}
feed: {enabled: false}
ingressClass: {name: nginx, create: false, default: true, defaultCertificate: certs/any}
nginx: {configMap: edge/settings, tcpServices: edge/tcp, udpServices: edge/udp, defaultBackend: errors/errors}
";
const OBJECTS: &str = "---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: edge}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: tcp, namespace: edge}, data: {'9000': 'default/web:80', '9001': oops}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: udp, namespace: edge}, data: {'9000': 'default/echo:echo'}}
---
{apiVersion: v1, kind: Service, metadata: {name: echo}, spec: {ports: [{name: echo, port: 7, protocol: UDP}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: echo, labels: {kubernetes.io/service-name: echo}},
 addressType: IPv4, ports: [{name: echo, port: 7, protocol: UDP}], endpoints: [{addresses: [10.245.0.9]}]}
";

#[test]
fn what_the_values_name_is_read_outside_the_watched_namespaces_and_followed() {
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::api_server())?;
        for namespace in ["edge", "errors", "certs"] {
            cluster.kubectl(&format!("create namespace {namespace}"))?;
        }
        let values = lab.write("values.yaml", VALUES)?;
        cluster.helm(&format!(
            "install tombolo charts/tombolo -n tombolo-system --create-namespace -f {}",
            values.display()
        ))?;
        let _backend = echo_backend(lab)?;
        answers("http://10.245.0.9:3000/", 200)?;
        let authority = Authority::new("test")?;
        let trusted = lab.write("ca.crt", authority.pem())?;
        let secure = |host: &str| {
            format!(
                "--cacert {} --connect-to ::127.0.0.1: https://{host}/",
                trusted.display()
            )
        };
        let opaque = |namespace, name, host| {
            let typed = authority.issue(&[host])?.secret(namespace, name);
            cluster.apply(&typed.replace("kubernetes.io/tls", "Opaque"))
        };
        cluster.apply(
            &[
                service("default", "web"),
                service("errors", "errors"),
                OBJECTS.to_owned(),
            ]
            .concat(),
        )?;
        cluster.apply(&authority.issue(&["any.test"])?.secret("certs", "any"))?;
        let proxy = start_proxy(lab, &cluster)?;

        ensure!(curl(&secure("any.test"))?.status == 200);
        ensure!(curl("http://127.0.0.1:9000/")?.status == 200);
        carries_datagrams("127.0.0.1:9000", "10.245.0.9:7")?;
        proxy.wait_for_log("ConfigMap edge/tcp: data.9001: must be NAMESPACE/SERVICE:PORT")?;
        let moved = r#"{"data": {"9000": null, "9001": "default/web:80"}}"#;
        cluster.kubectl(&format!(
            "patch configmap tcp -n edge --type merge -p '{moved}'"
        ))?;
        answers("http://127.0.0.1:9001/", 200)?;
        becomes(true, || Ok(curl("http://127.0.0.1:9000/").is_err()))?;

        // Opaque Secrets are read from when an Ingress needs one, and after a restart from the start.
        opaque("default", "shop", "shop.test")?;
        cluster.apply(&ingress(
            "name: nameless",
            "shop.test",
            "tls: [{hosts: [shop.test], secretName: shop}]",
        ))?;
        answers(&secure("shop.test"), 200)?;
        ensure!(!proxy.logs().contains("cannot read"), "{}", proxy.logs());
        drop(proxy);
        let proxy = start_proxy(lab, &cluster)?;
        ensure!(curl(&secure("shop.test"))?.status == 200);
        ensure!(
            !proxy.logs().contains("InvalidCertificateRef"),
            "{}",
            proxy.logs()
        );
        Ok(())
    });
}

/// Runs the chart's proxy beside the cluster, with its arguments and its ServiceAccount.
fn start_proxy(lab: &Lab, cluster: &Cluster) -> Result<Process> {
    let deployment = cluster.get("deployment tombolo-proxy -n tombolo-system")?;
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let args: Option<Vec<_>> = items(&container["args"]).map(|it| it.as_str()).collect();
    let args = args.context("an argument is no text")?.join(" ");
    let kubeconfig = cluster.kubeconfig_for("tombolo-system", "tombolo-proxy")?;
    ready(lab.tombolo(&format!("{args} --kubeconfig {}", kubeconfig.display()))?)
}

fn carries_datagrams(front: &str, backend: &str) -> Result<()> {
    let backend = UdpSocket::bind(backend)?;
    let client = UdpSocket::bind("127.0.0.1:0")?;
    for socket in [&backend, &client] {
        socket.set_read_timeout(Some(Duration::from_secs(2)))?;
    }
    eventually("a datagram to go there and back", || {
        let mut buffer = [0; 4];
        client.send_to(b"ping", front)?;
        let (_, proxy) = backend.recv_from(&mut buffer)?;
        backend.send_to(b"pong", proxy)?;
        client.recv(&mut buffer)?;
        ensure!(buffer == *b"pong");
        Ok(())
    })
}
