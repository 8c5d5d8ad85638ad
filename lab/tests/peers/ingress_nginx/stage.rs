//! Both proxies and the backends, running one case.

use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use tombolo_lab::{Lab, Process, eventually, eventually_within};

use super::backends::{self, Backends};
use super::case::{Case, Request};
use super::facts::{self, Facts};
use super::{client, manifests, nginx_conf, pki};
use crate::support::ready;

/// Each has the ports 80 and 443, so that no redirect or header differs by a port.
pub const NGINX: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
pub const TOMBOLO: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 3);

/// For what comes after the response: a mirror's copy, or a line of the log.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Proxy {
    Nginx,
    Tombolo,
}

pub struct Stage {
    pub backends: Backends,
    nginx: Process,
    pub tombolo: Process,
    /// What tombolo has said of the manifests.
    findings: Vec<String>,
}

impl Stage {
    pub fn start(lab: &Lab, case: &Case) -> Result<Self> {
        // The lab is a process of its own, and cases name its files.
        env::set_current_dir(lab.dir())?;
        let backends = Backends::start(pki::write(lab)?)?;
        write_payloads()?;

        let nginx = crate::nginx(lab, &nginx_conf::prepare(lab, case)?)?;
        lab.write("manifests/case.yaml", manifests::of(case)?)?;
        lab.write("manifests/slices.yaml", manifests::slices(|_| true))?;
        let mut args = format!(
            "run --files manifests --roles gateway --workers 1 --bind-address {TOMBOLO} --ingress-class {} {}",
            case.class.as_deref().unwrap_or("nginx"),
            case.flags
        );
        if case.config_map.is_some() {
            args += &format!(" --nginx-configmap {}", manifests::CONTROLLER);
        }
        let tombolo = ready(lab.tombolo(&args)?)?;
        let findings = (tombolo.logs().lines())
            .filter(|line| line.contains(" WARN ") || line.contains(" ERROR "))
            .map(str::to_owned)
            .collect();
        let has_started = eventually("nginx", || match nginx.exit_status() {
            Some(_) => Ok(false),
            None => Ok(TcpStream::connect((NGINX, 80)).map(|_| true)?),
        })?;
        ensure!(has_started, "nginx has refused its configuration");
        Ok(Self {
            backends,
            nginx,
            tombolo,
            findings,
        })
    }

    /// Sends every request, and fails with all that is not as the case says.
    pub fn judge(&self, case: &Case) -> Result<()> {
        let mut report = self.unexpected_findings(case);
        for host in &case.hosts {
            ensure!(!host.requests.is_empty(), "{} gets no request", host.host);
            for request in &host.requests {
                let faults = self.compare(&host.host, request)?;
                if !faults.is_empty() {
                    let faults = faults.join("\n    ");
                    report.push(format!("{} {}\n    {faults}", host.host, request.send));
                }
            }
        }
        ensure!(report.is_empty(), "\n{}", report.join("\n"));
        if !case.logged.is_empty() {
            check_log(&self.nginx, case).context("nginx's log")?;
            check_log(&self.tombolo, case).context("tombolo's log")?;
        }
        Ok(())
    }

    fn compare(&self, host: &str, request: &Request) -> Result<Vec<String>> {
        let ask = |proxy| self.ask(proxy, host, request);
        // Side by side, as some requests wait for a timeout.
        let (of_nginx, of_tombolo) = thread::scope(|scope| {
            let is_asked = request.alone.is_none();
            let of_nginx = is_asked.then(|| scope.spawn(|| ask(Proxy::Nginx)));
            let of_tombolo = ask(Proxy::Tombolo);
            let of_nginx = of_nginx.map(|it| it.join().expect("a request does not panic"));
            (of_nginx.transpose(), of_tombolo)
        });
        Ok(facts::faults(request, of_nginx?.as_ref(), &of_tombolo?))
    }

    fn ask(&self, proxy: Proxy, host: &str, request: &Request) -> Result<Facts> {
        let (address, own) = match proxy {
            Proxy::Nginx => (NGINX, &request.nginx),
            Proxy::Tombolo => (TOMBOLO, &request.tombolo),
        };
        let outcome = client::send(address, host, &request.send)?;
        let mut expected = facts::split(request.see.as_deref()).chain(facts::split(own.as_deref()));
        if expected.any(|it| it.starts_with("mirror ")) {
            // If none comes, the comparison says so.
            let _ = eventually_within(PATIENCE, "a copy", || {
                ensure!(self.backends.has_call(proxy, "mirror"));
                Ok(())
            });
        }
        let mut facts = outcome.facts();
        backends::describe(&self.backends.take(proxy), outcome.is_many(), &mut facts);
        Ok(facts)
    }

    fn unexpected_findings(&self, case: &Case) -> Vec<String> {
        let mut faults = Vec::new();
        for line in &self.findings {
            if !case.findings.iter().any(|it| line.contains(it)) {
                faults.push(format!("tombolo reports: {line}"));
            }
        }
        for part in &case.findings {
            if !self.findings.iter().any(|line| line.contains(part)) {
                faults.push(format!("tombolo does not report: {part}"));
            }
        }
        faults
    }
}

/// The files that cases send, named for their sizes.
fn write_payloads() -> Result<()> {
    for (name, bytes) in [("2k", 2 << 10), ("2m", 2 << 20), ("24m", 24 << 20)] {
        fs::File::create(name)?.set_len(bytes)?;
    }
    let header = format!("X-Large: {}\n", "x".repeat(40 << 10));
    Ok(fs::write("80k-of-headers", header.repeat(2))?)
}

fn check_log(proxy: &Process, case: &Case) -> Result<()> {
    eventually_within(PATIENCE, "the access log", || {
        let log = proxy.logs();
        let paths: Vec<_> = log
            .lines()
            .filter(|line| line.contains(" request "))
            .filter_map(|line| line.split_once(" path=")?.1.split(' ').next())
            .map(|path| path.trim_matches('"'))
            .collect();
        ensure!(paths == case.logged, "it has {paths:?}");
        Ok(())
    })
}
