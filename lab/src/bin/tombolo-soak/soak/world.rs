//! The hub and its two members, each with a relay and two replicas. Each member also has a proxy that its
//! replicas feed.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Cluster, Lab, Setup, eventually, feed};

use super::backends::Backends;
use super::ledger::Ledger;
use super::objects::{self, Api};
use super::relay::{Mode, Relay};
use super::replica::{ADMIN_PORT, Replica};

pub const MEMBERS: [&str; 2] = ["east", "west"];
/// The load balancers of the members' Gateways. They appear in DNS, but traffic goes straight to
/// each replica.
pub const GATEWAY_ADDRESSES: [&str; 2] = ["10.246.1.1", "10.246.2.1"];
/// What GatewayDNS calls the second of them.
pub const WEST_NAME: &str = "any.gateway.west.default.clusters.xcc.test";
const NAMESPACE: &str = "tombolo-system";
const FEED_PORT: u16 = 9902;
const FED_ACCOUNT: &str = "fed";
/// The name of the hub's account, on the hub and in each member.
const FLEET_ACCOUNT: &str = "tombolo-fleet";

pub struct World<'a> {
    pub lab: &'a Lab,
    pub hub: Site,
    /// The second has no watch cache, so that compacting etcd expires its watches.
    pub members: [Site; 2],
    pub backends: Arc<Backends>,
    pub ledger: Arc<Ledger>,
    /// Counts the requests that a fault made fail.
    pub failed_requests: Arc<AtomicU64>,
}

pub struct Site {
    pub name: &'static str,
    pub cluster: Cluster,
    pub api: Api,
    pub relay: Arc<Relay>,
    /// The second is never killed, so that its resources can be compared over time.
    pub replicas: [Arc<Replica>; 2],
    /// A proxy and DNS server on the feed of both. No fault strikes it but through them.
    pub fed: Option<Arc<Replica>>,
}

impl<'a> World<'a> {
    /// The program of an older commit may have no feed.
    pub fn start(lab: &'a Lab, has_feed: bool) -> Result<Self> {
        let uncached = Setup {
            no_watch_cache: true,
            ..Setup::gateway_api()
        };
        let [hub, east, west] =
            lab.clusters([Setup::api_server(), Setup::gateway_api(), uncached])?;
        let ledger = Arc::default();
        let roles = "--roles gateway,dns --exposure services";
        let mut world = Self {
            lab,
            hub: Site::new(lab, 0, "hub", hub, "--roles fleet", false, &ledger)?,
            members: [
                Site::new(lab, 1, MEMBERS[0], east, roles, has_feed, &ledger)?,
                Site::new(lab, 2, MEMBERS[1], west, roles, has_feed, &ledger)?,
            ],
            backends: Backends::start()?,
            ledger,
            failed_requests: Arc::default(),
        };
        world.fill_hub()?;
        for member in &world.members {
            world.fill_member(member)?;
            world.issue_hubs_token(member)?;
        }
        world
            .sites()
            .try_for_each(|site| world.issue_own_token(site))?;
        world.start_all_replicas()?;
        if has_feed {
            for member in &mut world.members {
                member.start_fed(lab, &world.ledger)?;
            }
        }
        world
            .members
            .iter()
            .zip(GATEWAY_ADDRESSES)
            .try_for_each(|(member, address)| member.expose(address))?;
        Ok(world)
    }

    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        [&self.hub].into_iter().chain(&self.members)
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Arc<Replica>> {
        self.sites().flat_map(|site| &site.replicas)
    }

    pub fn start_all_replicas(&self) -> Result<()> {
        self.replicas().for_each(|replica| replica.kill());
        self.replicas()
            .try_for_each(|replica| replica.start(self.lab))?;
        self.replicas()
            .try_for_each(|replica| replica.wait_until_ready())
    }

    pub fn leader<'s>(&self, site: &'s Site) -> Result<&'s Arc<Replica>> {
        eventually(&format!("a leader in {}", site.name), || {
            site.replicas
                .iter()
                .find(|replica| self.ledger.leads(&replica.name))
                .context("there is none")
        })
    }

    /// Makes the replica with this index the leader of each site, by keeping the other from the
    /// Lease.
    pub fn hand_leases_to(&self, sites: &[&Site], index: usize) -> Result<()> {
        sites.iter().for_each(|site| {
            site.relay
                .set(Mode::DenyLease(site.replicas[1 - index].name.clone()))
        });
        eventually("the Leases to change hands", || {
            ensure!(
                sites
                    .iter()
                    .all(|site| self.ledger.leads(&site.replicas[index].name))
            );
            Ok(())
        })?;
        sites.iter().for_each(|site| site.relay.set(Mode::Pass));
        Ok(())
    }

    /// Replaces the token in the file that a site's replicas read.
    pub fn issue_own_token(&self, site: &Site) -> Result<()> {
        let account = if site.name == self.hub.name {
            FLEET_ACCOUNT
        } else {
            "default"
        };
        let file = self.lab.write(
            &format!("{}.token", site.name),
            site.token(NAMESPACE, account)?,
        )?;
        self.lab.write(
            &format!("{}.kubeconfig", site.name),
            site.relay.kubeconfig(json!({ "tokenFile": file })),
        )?;
        Ok(())
    }

    pub fn revoke_own_token(&self, site: &Site) -> Result<()> {
        site.cluster
            .kubectl(&format!("delete secret anchor -n {NAMESPACE}"))
            .map(drop)
    }

    /// Replaces the Secret with which the hub reaches a member.
    pub fn issue_hubs_token(&self, member: &Site) -> Result<()> {
        let kubeconfig = member
            .relay
            .kubeconfig(json!({ "token": member.token("kube-system", FLEET_ACCOUNT)? }));
        let secret = json!({
            "metadata": { "labels": { "tombolo.dev/member": "true" } }, "stringData": { "value": kubeconfig },
        });
        self.hub.api.apply(objects::SECRET, member.name, secret)
    }

    pub fn revoke_hubs_token(&self, member: &Site) -> Result<()> {
        member
            .cluster
            .kubectl("delete secret anchor -n kube-system")
            .map(drop)
    }

    fn fill_hub(&self) -> Result<()> {
        prepare_hub(&self.hub.cluster)?;
        self.hub.api.apply(
            objects::GATEWAY_DNS,
            "all",
            json!({ "spec": { "service": "default/tombolo-edge" } }),
        )?;
        self.hub.api.apply(
            objects::PLACED_ROUTE,
            "shop",
            objects::placed("shop", None, objects::route("shop", 0)),
        )
    }

    /// No node runs here. Each replica has a Pod that says it is ready, so that the Gateways'
    /// Services lead to it.
    fn fill_member(&self, member: &Site) -> Result<()> {
        let Site {
            name,
            cluster,
            api,
            replicas,
            ..
        } = member;
        cluster.apply(&printed(&format!(
            "fleet join {name} --kinds HTTPRoute,ConfigMap"
        ))?)?;
        cluster.apply(include_str!("../../../../../examples/fleet/member.yaml"))?;
        cluster.kubectl(&format!("create namespace {NAMESPACE}"))?;
        cluster.kubectl(&format!("create serviceaccount default -n {NAMESPACE}"))?;
        cluster.kubectl(&format!(
            "create clusterrolebinding tombolo --clusterrole cluster-admin --serviceaccount {NAMESPACE}:default"
        ))?;
        api.apply(
            objects::SERVICE,
            "shop",
            json!({ "spec": { "ports": [{ "name": "http", "port": 80 }] } }),
        )?;
        api.apply(
            objects::SLICE,
            "shop",
            objects::backend_slice(self.backends.addresses()),
        )?;
        for replica in replicas {
            let probe = json!({ "httpGet": { "port": ADMIN_PORT } });
            let pod = json!({
                "metadata": { "labels": { "app.kubernetes.io/name": "tombolo" } },
                "spec": { "containers": [{ "name": "tombolo", "image": "tombolo", "readinessProbe": probe }] },
            });
            let conditions = json!([{ "type": "Ready", "status": "True" }]);
            let status = json!({ "status": { "phase": "Running", "podIP": replica.address, "conditions": conditions } });
            eventually("a Pod to be admitted", || {
                api.apply(objects::POD, &replica.name, pod.clone())
            })?;
            api.merge(objects::POD, &format!("{}/status", replica.name), status)?;
        }
        Ok(())
    }
}

impl Site {
    fn new(
        lab: &Lab,
        number: u8,
        name: &'static str,
        cluster: Cluster,
        roles: &str,
        has_feed: bool,
        ledger: &Arc<Ledger>,
    ) -> Result<Self> {
        let flags = format!(
            "{roles} --kubeconfig {}/{name}.kubeconfig",
            lab.dir().display()
        );
        let replica = |n| {
            let address = Ipv4Addr::new(10, 245, number, n);
            let feed = format!(
                "--feed-listen {address}:{FEED_PORT} --feed-allow proxy={NAMESPACE}/{FED_ACCOUNT},dns={NAMESPACE}/{FED_ACCOUNT}"
            );
            let flags = format!("{flags} {}", if has_feed { &feed } else { "" });
            Replica::new(format!("{name}-{n}"), address, &flags, ledger)
        };
        let relay = lab.block_on(Relay::start(&cluster, ledger))?;
        Ok(Self {
            name,
            api: Api::new(cluster.client()),
            cluster,
            relay,
            replicas: [1, 2].map(replica),
            fed: None,
        })
    }

    /// All that take traffic.
    pub fn servers(&self) -> impl Iterator<Item = &Arc<Replica>> {
        self.replicas.iter().chain(&self.fed)
    }

    fn start_fed(&mut self, lab: &Lab, ledger: &Arc<Ledger>) -> Result<()> {
        self.cluster.kubectl(&format!(
            "create serviceaccount {FED_ACCOUNT} -n {NAMESPACE}"
        ))?;
        let credentials = feed::credentials(
            lab,
            &self.cluster,
            NAMESPACE,
            FED_ACCOUNT,
            tombolo_feed::AUDIENCE,
        )?;
        let urls = self
            .replicas
            .each_ref()
            .map(|it| format!("https://{}:{FEED_PORT}", it.address));
        let flags = format!(
            "--roles proxy,dns --feed {} {} --feed-copy {}/{}.copy",
            urls.join(","),
            feed::flags(&credentials),
            lab.dir().display(),
            self.name
        );
        let address = Ipv4Addr::from_bits(self.replicas[1].address.to_bits() + 1);
        let fed = self.fed.insert(Replica::new(
            format!("{}-fed", self.name),
            address,
            &flags,
            ledger,
        ));
        fed.start(lab)?;
        fed.wait_until_ready()
    }

    /// A token that is valid only while the Secret `anchor` of its namespace lives.
    fn token(&self, namespace: &str, account: &str) -> Result<String> {
        self.cluster
            .kubectl(&format!("create secret generic anchor -n {namespace}"))?;
        let bound = "--duration 24h --bound-object-kind Secret --bound-object-name anchor";
        Ok(self
            .cluster
            .kubectl(&format!("create token {account} -n {namespace} {bound}"))?
            .trim()
            .to_owned())
    }

    /// Gives the Gateway its load balancer, and finds the port on which the replicas serve it.
    fn expose(&self, address: &str) -> Result<()> {
        let port = eventually("the Gateway's Service", || {
            let status =
                json!({ "status": { "loadBalancer": { "ingress": [{ "ip": address }] } } });
            self.api
                .merge(objects::SERVICE, "tombolo-edge/status", status)?;
            let port =
                self.api.list(objects::SERVICE)?["tombolo-edge"]["spec"]["ports"][0]["targetPort"]
                    .clone();
            Ok(serde_json::from_value(port)?)
        })?;
        self.servers()
            .for_each(|replica| _ = replica.gateway_port.set(port));
        Ok(())
    }
}
