//! The commands of `docs/migrating/ingress-nginx.md`, as written. nginx itself, with a fixed
//! configuration, stands in for the old controller's pods.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Authority, Certificate, Cluster, Lab, Load, Setup, Tool};
use tombolo_lab::{curl, tombolo_binary, tools};

use super::ingress;
use crate::support::*;

const PAGE: &str = include_str!("../../../../docs/migrating/ingress-nginx.md");
const SHOP: &str = "shop.example.com";
const PLAIN: &str = "plain.example.com";
/// What the page leaves to its reader. The lab's load balancers notice a change at once.
const OWN_VALUES: &str = "
shutdown: {loadBalancerSeconds: 0}
controller: {replicas: 1}
ingressClass: {shared: true}
";

#[test]
fn the_documented_move_and_the_way_back_fail_no_request_and_keep_the_address() {
    tools::install(&[Tool::Nginx]).unwrap();
    tombolo_lab::run(|lab| {
        let cluster = lab.cluster(Setup::full())?;
        let authority = Authority::new("test")?;
        let certificate = authority.issue(&[SHOP])?;
        let tls = format!("ingressClassName: nginx, tls: [{{hosts: [{SHOP}], secretName: shop}}]");
        let objects = [
            backend("web", 80),
            ingress("name: shop", SHOP, &tls),
            ingress("name: plain", PLAIN, "ingressClassName: nginx"),
        ];
        cluster.apply(&objects.concat())?;
        cluster.apply(&certificate.secret("default", "shop"))?;
        install_old_controller(lab, &cluster, &certificate)?;
        let kept = || {
            let fields = "{.metadata.uid},{.status.loadBalancer.ingress}";
            cluster.kubectl(&format!(
                "get service ingress-nginx-controller -n ingress-nginx -o jsonpath={fields}"
            ))
        };
        let address = cluster.load_balancer("ingress-nginx", "ingress-nginx-controller")?;
        let before = kept()?;
        let plain = format!("-H 'Host: {PLAIN}' http://{address}/");
        let is_by_nginx = || Ok(curl(&plain)?.header("x-stand-in").is_some());
        answers(&plain, 200)?;
        answers(&format!("--insecure https://{address}/"), 200)?;
        answers(&format!("http://{address}:9000/"), 200)?;

        let loads = [
            Load::start(&format!("{address}:80"), PLAIN, None)?,
            Load::start(&format!("{address}:443"), SHOP, Some(&authority))?,
            Load::start_brief(&format!("{address}:9000"), PLAIN)?,
        ];
        let reader = Reader::new(lab, &cluster)?;
        let move_there = || {
            reader.follow("Check")?;
            reader.follow("Start tombolo")?;
            reader.follow("Let both serve")?;
            becomes(false, is_by_nginx)?;
            becomes(true, is_by_nginx)?;
            reader.follow("Stop ingress-nginx")?;
            ensure!(!is_by_nginx()?);
            Ok(())
        };
        move_there()?;
        reader.follow("The way back")?;
        ensure!(is_by_nginx()?);
        cluster.get("validatingwebhookconfiguration ingress-nginx-admission")?;

        move_there()?;
        reader.follow("Remove ingress-nginx")?;
        let uninstalled = cluster.helm("uninstall ingress-nginx -n ingress-nginx");
        ensure!(uninstalled.is_err(), "Helm still knows the old release");
        cluster.get("-n ingress-nginx configmap/ingress-nginx-controller configmap/ingress-nginx-tcp ingressclass/nginx")?;
        cluster.apply(&ingress("name: new", "new.test", "ingressClassName: nginx"))?;
        answers(&format!("-H 'Host: new.test' http://{address}/"), 200)?;
        becomes(address.as_str(), || {
            cluster.kubectl("get ingress new -o jsonpath={.status.loadBalancer.ingress[0].ip}")
        })?;

        let section = "Move on to Gateway API";
        cluster.apply(&blocks(section, "yaml")?)?;
        condition(
            &cluster,
            "gateway shop",
            "/listeners/0",
            "Accepted=False/HostnameConflict",
        )?;
        condition(&cluster, "httproute shop", "/parents/0", "Accepted=True")?;
        reader.follow(section)?;
        condition(&cluster, "gateway shop", "", "Programmed=True")?;
        ensure!(cluster.get("gateway shop")?["status"]["addresses"][0]["value"] == address);

        for (load, port) in loads.into_iter().zip([80, 443, 9000]) {
            let requests = load.finish().with_context(|| format!("on port {port}"))?;
            println!("port {port}: {requests} requests, and none failed");
        }
        ensure!(kept()? == before);
        Ok(())
    });
}

/// Somebody at a shell, in a folder that has the chart.
struct Reader<'a> {
    cluster: &'a Cluster,
    folder: PathBuf,
}

impl<'a> Reader<'a> {
    fn new(lab: &Lab, cluster: &'a Cluster) -> Result<Self> {
        lab.write("reader/own.yaml", OWN_VALUES)?;
        let folder = lab.dir().join("reader");
        symlink(tools::repository().join("charts"), folder.join("charts"))?;
        symlink(tools::path(Tool::Helm)?, folder.join("helm"))?;
        symlink(tools::path(Tool::Kubectl)?, folder.join("kubectl"))?;
        symlink(tombolo_binary()?, folder.join("tombolo"))?;
        Ok(Self { cluster, folder })
    }

    fn follow(&self, section: &str) -> Result<()> {
        let started = Instant::now();
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-e", "-c", &blocks(section, "sh")?])
            .current_dir(&self.folder)
            .env("PATH", &self.folder)
            .env("HOME", &self.folder)
            .env("KUBECONFIG", self.cluster.kubeconfig());
        tools::output(&mut shell)?;
        println!("{section}: {:.1?}", started.elapsed());
        Ok(())
    }
}

/// All the fenced blocks of one language under a heading.
fn blocks(heading: &str, language: &str) -> Result<String> {
    let mut sections = PAGE.split("\n## ");
    let section = sections.find(|it| {
        it.lines()
            .next()
            .is_some_and(|line| line.ends_with(heading))
    });
    let section = section.with_context(|| format!("the page has no section {heading}"))?;
    let fenced = section.split("```").skip(1).step_by(2);
    let text: String = fenced.filter_map(|it| it.strip_prefix(language)).collect();
    ensure!(!text.is_empty(), "{heading} has no block of {language}");
    Ok(text)
}

fn install_old_controller(lab: &Lab, cluster: &Cluster, certificate: &Certificate) -> Result<()> {
    let backend = cluster.kubectl("get service web -o jsonpath={.spec.clusterIP}")?;
    let chain = lab.write("nginx/tls.crt", &certificate.pem)?;
    let key = lab.write("nginx/tls.key", &certificate.key_pem)?;
    let folder = lab.dir().join("nginx");
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {};", folder.display()))
        .concat();
    // The load never retries, so its connections must have moved on by the time nginx stops.
    let config = format!(
        "daemon off; master_process off; user root root; events {{}}
         http {{ access_log off; keepalive_requests 10; {temporary}
           server {{
             listen 80; listen 443 ssl; listen 9000;
             ssl_certificate {}; ssl_certificate_key {};
             add_header X-Stand-In nginx;
             location / {{ proxy_pass http://{backend}; }}
           }}
         }}",
        chain.display(),
        key.display()
    );
    // nginx's libraries lie outside a container's root, so it runs in the lab's, with the pod's network.
    let script = format!(
        "#!/bin/sh\nexec /usr/sbin/chroot /proc/1/root {} -e stderr -c {} -g \"pid {}/$HOSTNAME.pid;\"\n",
        tools::path(Tool::Nginx)?.display(),
        lab.write("nginx/nginx.conf", config)?.display(),
        folder.display()
    );
    let program = lab.write("nginx/nginx-ingress-controller", script)?;
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
    lab.add_image("controller", &program);
    let chart = "lab/tests/e2e/takeover/old-chart";
    let flags = "-n ingress-nginx --create-namespace --wait --timeout 90s";
    cluster.helm(&format!("install ingress-nginx {chart} {flags}"))?;
    Ok(())
}
