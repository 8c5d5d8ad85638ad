//! Failover between clusters, each of which is a proxy on loopback.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tombolo_model::peers::{Failover, Link, Peer, PeerAddress, Peering, View};
use tombolo_proxy::Options;

use crate::support::*;

mod health;
mod order;
mod requests;
mod signals;
mod trust;

/// What every cluster calls the upstream `app`.
const APP: &str = "ns/app:80";

/// A proxy that routes everything to the shared upstream `app`, which has one echo server.
struct Cluster {
    rig: Rig,
    name: &'static str,
    authority: Authority,
    peer_address: SocketAddr,
    app: Server,
}

impl Cluster {
    async fn new(name: &'static str) -> Self {
        Self::with(name, |_| {}).await
    }

    async fn with(name: &'static str, adjust: impl FnOnce(&mut Options)) -> Self {
        let peer_address = free_address();
        let mut rig = Rig::with(|options| {
            options.peer_listen = Some(peer_address);
            adjust(options);
        });
        let authority = Authority::new(name);
        rig.model.peering = Some(Arc::new(Peering {
            cluster: name.into(),
            is_drained: false,
            certificate: Some(authority.issue(&[name])),
            peers: Vec::new(),
        }));
        let app = Server::echo().await;
        rig.route(route("app", [rule("/", "app")]))
            .upstream("app", shared("app", upstream([app.address])));
        Self {
            rig,
            name,
            authority,
            peer_address,
            app,
        }
    }

    fn as_peer(&self) -> Peer {
        Peer {
            name: self.name.into(),
            addresses: vec![peer_address(self.peer_address)],
            authorities: self.authority.authorities(),
            is_drained: false,
        }
    }

    fn peering(&mut self) -> &mut Peering {
        Arc::make_mut(self.model.peering.as_mut().unwrap())
    }

    fn peer(&mut self, name: &str) -> &mut Peer {
        let mut peers = self.peering().peers.iter_mut();
        peers.find(|peer| peer.name == name).unwrap()
    }

    fn app(&mut self) -> &mut Upstream {
        Arc::make_mut(self.model.upstreams.get_mut(&upstream_id("app")).unwrap())
    }

    fn failover(&mut self) -> &mut Failover {
        Arc::make_mut(self.app().failover.as_mut().unwrap())
    }

    async fn scale(&mut self, endpoints: impl IntoIterator<Item = SocketAddr>) {
        self.app().endpoints = upstream(endpoints).endpoints;
        self.apply().await;
    }

    fn view(&self) -> Arc<View> {
        self.proxy.view().borrow().clone().unwrap()
    }

    async fn sees(&self, holds: impl Fn(&View) -> bool) {
        let mut views = self.proxy.view();
        let seen = views.wait_for(|view| view.as_deref().is_some_and(&holds));
        soon(seen).await.unwrap();
    }

    /// Waits until the link to a peer is down, and returns why.
    async fn sees_down(&self, peer: &str) -> String {
        self.sees(|view| matches!(view.peers[peer].link, Link::Down(_)))
            .await;
        format!("{:?}", self.view().peers[peer].link)
    }

    async fn sees_serving(&self, peer: &str, serving: u32) {
        self.sees(|view| {
            let app = view.peers[peer]
                .current()
                .and_then(|it| it.services.get(APP));
            app.is_some_and(|it| it.serving == serving)
        })
        .await;
    }

    fn sent(&self, peer: &str, outcome: &str) -> u64 {
        self.counted(peer, "sent", outcome)
    }

    fn counted(&self, peer: &str, direction: &str, outcome: &str) -> u64 {
        self.metric(&format!(
            r#"proxy_peer_requests_total{{peer="{peer}",direction="{direction}",outcome="{outcome}"}}"#
        ))
    }

    /// How many of `count` requests `endpoint` answers. None may fail.
    async fn share_of(&self, endpoint: SocketAddr, count: usize) -> usize {
        let mut client = Client::http1(connect(self.address).await).await;
        let mut share = 0;
        for _ in 0..count {
            share += usize::from(client.get("/").await.endpoint() == endpoint);
        }
        share
    }
}

impl Deref for Cluster {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}

/// Clusters that are each other's peers, and have heard from each other.
async fn fleet<const N: usize>(names: [&'static str; N]) -> [Cluster; N] {
    fleet_with(names, |_| {}).await
}

/// `adjust` sees them before any serves.
async fn fleet_with<const N: usize>(
    names: [&'static str; N],
    adjust: impl FnOnce(&mut [Cluster; N]),
) -> [Cluster; N] {
    let clusters = futures::future::join_all(names.map(Cluster::new)).await;
    let mut clusters: [Cluster; N] = clusters.try_into().ok().unwrap();
    introduce(&mut clusters);
    adjust(&mut clusters);
    start(&clusters).await;
    clusters
}

fn introduce(clusters: &mut [Cluster]) {
    let mut peers: Vec<_> = clusters.iter().map(Cluster::as_peer).collect();
    peers.sort_by(|a, b| a.name.cmp(&b.name));
    for cluster in clusters {
        let others = peers.iter().filter(|peer| peer.name != cluster.name);
        cluster.peering().peers = others.cloned().collect();
    }
}

async fn start(clusters: &[Cluster]) {
    futures::future::join_all(clusters.iter().map(|cluster| cluster.apply())).await;
    for cluster in clusters {
        cluster
            .sees(|view| view.peers.values().all(|peer| peer.link == Link::Up))
            .await;
    }
}

fn shared(name: &str, upstream: Upstream) -> Upstream {
    let failover = Failover {
        service: format!("ns/{name}:80").into(),
        ..Failover::default()
    };
    Upstream {
        failover: Some(Arc::new(failover)),
        ..upstream
    }
}

fn peer_address(address: SocketAddr) -> PeerAddress {
    PeerAddress {
        host: address.ip().to_string().into(),
        port: address.port(),
    }
}

fn names<const N: usize>(names: [&str; N]) -> Vec<Str> {
    names.map(Str::from).into()
}

/// The network between two clusters.
struct Wire {
    address: SocketAddr,
    is_cut: watch::Sender<bool>,
}

impl Wire {
    /// What it carries towards `to` is late by `delay`.
    async fn new(to: SocketAddr, delay: std::time::Duration) -> Self {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (is_cut, cuts) = watch::channel(false);
        let carry = async move |mut near: tokio::net::TcpStream,
                                mut cuts: watch::Receiver<bool>| {
            let mut far = tokio::net::TcpStream::connect(to).await.ok()?;
            let (mut near_in, mut near_out) = near.split();
            let (mut far_in, mut far_out) = far.split();
            let outward = async {
                let mut bytes = vec![0; 16 * 1024];
                while let Ok(length @ 1..) = near_in.read(&mut bytes).await {
                    tokio::time::sleep(delay).await;
                    far_out.write_all(&bytes[..length]).await.ok()?;
                }
                Some(())
            };
            tokio::select! {
                biased;
                _ = cuts.wait_for(|is_cut| *is_cut) => {}
                _ = outward => return None,
                _ = tokio::io::copy(&mut far_in, &mut near_out) => return None,
            }
            // Both sockets stay open, and nothing more arrives.
            std::future::pending::<Option<()>>().await
        };
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let cuts = cuts.clone();
                tokio::spawn(async move { carry(near, cuts).await });
            }
        });
        Self { address, is_cut }
    }
}
