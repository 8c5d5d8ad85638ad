//! Two clusters that are peers, with the faults that they must ride out. The benchmark and the soak share them.
//!
//! Each runs the chart. A hub introduces them and is then stopped, and their Pods have no route to each other.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use crate::fleet::{prepare_hub, printed};
use crate::{Cluster, Lab, Setup, dns_query, eventually, network};

mod cost;
mod faults;
mod traffic;

pub use cost::{Cost, measure_cost};
pub use faults::{Fault, Outcome};
use traffic::Traffic;

const HOST: &str = "shop.fleet.test";
const SERVICES: [&str; 2] = ["web", "cart"];
const PROXIES: &str = "tombolo-proxy-";

pub struct Fleet {
    east: Member,
    west: Member,
}

struct Member {
    name: &'static str,
    cluster: Cluster,
    gateway: SocketAddr,
    dns: SocketAddr,
}

impl Fleet {
    /// `proxies` is how many each cluster has.
    pub fn start(lab: &Lab, proxies: u32) -> Result<Self> {
        let apart = Setup {
            is_apart: true,
            ..Setup::full()
        };
        let [hub, east, west] = lab.clusters([Setup::api_server(), apart, apart])?;
        prepare_hub(&hub)?;
        let fleet = Self {
            east: Member::install("east", east, proxies)?,
            west: Member::install("west", west, proxies)?,
        };
        let kubeconfig = hub.kubeconfig_for("tombolo-system", "tombolo-fleet")?;
        let _hub_process = lab.tombolo(&format!(
            "run --roles fleet --dns-route-zone fleet.test --kubeconfig {}",
            kubeconfig.display()
        ))?;
        for member in fleet.members() {
            member.join(&hub)?;
        }
        for member in fleet.members() {
            eventually(&format!("{} to reach its peer", member.name), || {
                let states = member.cluster.kubectl(
                    "get fleetservices -o jsonpath={.items[*].status.clusters[*].state}",
                )?;
                ensure!(
                    states == ["Serving"; 4].join(" "),
                    "{}",
                    member.cluster.get("peers,fleetservices")?
                );
                Ok(())
            })?;
        }
        fleet.check_that_pods_are_apart()?;
        Ok(fleet)
    }

    fn members(&self) -> [&Member; 2] {
        [&self.east, &self.west]
    }

    /// Gives every FleetService of both clusters these weights, or with `null`, none.
    fn weigh(&self, weights: &str) -> Result<()> {
        let patch =
            format!(r#"[{{"op": "add", "path": "/spec", "value": {{"weights": {weights}}}}}]"#);
        let services = SERVICES.join(" ");
        for member in self.members() {
            member.cluster.kubectl(&format!(
                "patch fleetservices {services} --type json -p '{patch}'"
            ))?;
        }
        Ok(())
    }

    /// Waits until each cluster serves its own clients, and names itself.
    fn calm_down(&self) -> Result<()> {
        self.weigh("null")?;
        for member in self.members() {
            let traffic = Traffic::start(member.gateway);
            traffic.wait_for_only(member.name)?;
            member.wait_to_name(member)?;
        }
        Ok(())
    }

    fn check_that_pods_are_apart(&self) -> Result<()> {
        let proxy = self.east.processes(PROXIES)?[0];
        let reaches = |member: &Member| {
            let pod = member
                .cluster
                .kubectl("get pods -l app=web -o jsonpath={.items[0].status.podIP}")?;
            let address = SocketAddr::new(pod.parse()?, 3000);
            network::beside(proxy, || {
                Ok(TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_ok())
            })
        };
        ensure!(
            reaches(&self.east)? && !reaches(&self.west)?,
            "east's proxy must reach its own pods, and not west's"
        );
        Ok(())
    }
}

impl Member {
    fn install(name: &'static str, cluster: Cluster, proxies: u32) -> Result<Self> {
        cluster.kubectl("create namespace xcc-dns")?;
        cluster.install_chart(&format!(
            "--set clusterName={name},peers.enabled=true,dns.routeZones={{fleet.test}},\
             pods.replicas=1,proxy.replicas={proxies}"
        ))?;
        let service = |service| {
            include_str!("service.yaml")
                .replace("$SERVICE", service)
                .replace("$CLUSTER", name)
        };
        cluster.apply(&(include_str!("app.yaml").to_owned() + &SERVICES.map(service).concat()))?;
        let dns = cluster.kubectl(
            "get service tombolo-dns -n tombolo-system -o jsonpath={.spec.clusterIP}:53",
        )?;
        Ok(Self {
            name,
            gateway: SocketAddr::new(
                cluster.load_balancer("default", "tombolo-shop")?.parse()?,
                80,
            ),
            dns: dns.parse()?,
            cluster,
        })
    }

    fn join(&self, hub: &Cluster) -> Result<()> {
        let join = format!("fleet join {}", self.name);
        self.cluster.apply(&printed(&join)?)?;
        hub.apply(&eventually("the member's token", || {
            self.run(&format!(
                "{join} --print hub --server https://{}",
                self.cluster.api_address()
            ))
        })?)
    }

    /// Runs a `tombolo` command on this cluster.
    fn run(&self, args: &str) -> Result<String> {
        printed(&format!(
            "{args} --kubeconfig {}",
            self.cluster.kubeconfig().display()
        ))
    }

    fn processes(&self, prefix: &str) -> Result<Vec<Pid>> {
        let found = self.cluster.processes(prefix)?;
        ensure!(!found.is_empty(), "{} runs no pod {prefix}*", self.name);
        Ok(found)
    }

    /// Whether its DNS answer for the host is the gateway of `other`, and no more.
    fn names(&self, other: &Self) -> Result<bool> {
        let answers = dns_query(self.dns, HOST, "A")?.answers;
        Ok(answers
            .iter()
            .map(|it| it.data.to_string())
            .eq([other.gateway.ip().to_string()]))
    }

    fn wait_to_name(&self, other: &Self) -> Result<()> {
        eventually(
            &format!("{}'s DNS to answer with {}", self.name, other.name),
            || {
                self.names(other)?
                    .then_some(())
                    .context("it gives another answer")
            },
        )
    }
}
