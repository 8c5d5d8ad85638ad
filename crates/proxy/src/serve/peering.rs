//! The control thread's part in a fleet: it keeps the peer listener bound, and the view of all clusters current.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tombolo_model::peers::{ClusterHealth, PeerView, View};
use tombolo_model::{Bind, Binds, Model, Socket, Str, Transport};

use super::own_health;
use super::sockets::Sockets;
use super::threads::Workers;
use crate::config::Snapshot;
use crate::net::Audience;
use crate::upstream::{Membership, Watchlist};

/// How often [`Peering::look`] is to be called.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Judging costs what the Model's hosts and shared Services do, whatever has changed. So after work that took
/// longer than this, it rests for so many times as long, up to a bound.
const CHEAP: Duration = Duration::from_millis(5);
const REST: u32 = 10;
const MAX_REST: Duration = Duration::from_millis(400);
/// A drained cluster is idle once it has been drained and without work for so long.
const IDLE_SECONDS: usize = 3;

pub struct Peering {
    workers: Arc<Workers>,
    view: watch::Sender<Option<Arc<View>>>,
    listener: Sockets,
    listener_error: Option<Str>,
    /// Unset while this cluster has no name among peers.
    model: Option<Arc<Model>>,
    binds: Binds,
    /// Whether `own` is older than `model` or `binds`.
    is_stale: bool,
    own: Arc<ClusterHealth>,
    /// The peers' views by which clusters were last ranked.
    heard: Vec<Arc<PeerView>>,
    watchlist: Watchlist,
    rests_until: Instant,
    drained_since: Option<Instant>,
}

impl Peering {
    pub fn new(workers: Arc<Workers>, view: watch::Sender<Option<Arc<View>>>) -> Self {
        Self {
            listener: Sockets::new(workers.clone(), Audience::Peers),
            workers,
            view,
            listener_error: None,
            model: None,
            binds: Binds::new(),
            is_stale: false,
            own: Arc::default(),
            heard: Vec::new(),
            watchlist: Watchlist::default(),
            rests_until: Instant::now(),
            drained_since: None,
        }
    }

    pub fn is_on(&self) -> bool {
        self.model.is_some()
    }

    /// Opens or closes the peer listener, as the current snapshot asks.
    pub async fn listen(&mut self) {
        let shared = &self.workers.shared;
        let membership = shared.snapshot.load().fleet.membership.clone();
        let address = match (membership, shared.options.peer_listen) {
            (None, _) => Err("this cluster has no name; set --cluster-name"),
            (_, None) => Err("it has no address; set --peer-listen"),
            (Some(it), _) if it.acceptor.is_none() => {
                Err("this cluster has no certificate; check --peer-secret")
            }
            (_, Some(address)) => Ok(address),
        };
        let socket = address.map(|address| Socket {
            transport: Transport::Tcp,
            address,
        });
        self.listener.want(socket.into_iter().collect()).await;
        let binds = self.listener.bind();
        self.listener_error = match socket {
            Ok(socket) => binds.get(&socket).and_then(|it| bind_error(socket, it)),
            Err(why) => Some(why.into()),
        };
    }

    /// Peers are told to send no more on their connections, and what they have sent is served. That is no
    /// error of the listener, or every rollout would report one.
    pub async fn stop_listening(&mut self) {
        self.listener.want(BTreeSet::new()).await;
    }

    /// `model` is that of the current snapshot.
    pub fn apply(&mut self, model: &Arc<Model>, binds: &Binds) {
        let Some(peering) = &model.peering else {
            if self.model.take().is_some() {
                self.watchlist = Watchlist::default();
                self.drained_since = None;
                self.view.send_replace(None);
            }
            return;
        };
        let since = self.drained_since.unwrap_or_else(Instant::now);
        self.drained_since = peering.is_drained.then_some(since);
        self.model = Some(model.clone());
        self.is_stale = true;
        self.set_binds(binds);
        self.look();
    }

    pub fn set_binds(&mut self, binds: &Binds) {
        if self.is_on() && self.binds != *binds {
            self.binds = binds.clone();
            self.is_stale = true;
        }
    }

    /// Takes in what has changed of the endpoints and the peers.
    pub fn look(&mut self) {
        let snapshot = self.workers.shared.snapshot.load_full();
        let (Some(model), Some(membership)) = (self.model.clone(), &snapshot.fleet.membership)
        else {
            return;
        };
        let started = Instant::now();
        if started < self.rests_until {
            return;
        }
        self.watchlist.probe();
        let heard: Vec<_> = membership.peers.iter().map(|peer| peer.view()).collect();
        let is_stale = std::mem::take(&mut self.is_stale) || self.watchlist.has_changed();
        if is_stale {
            self.judge(&model, &snapshot, membership);
        }
        let has_news = is_stale
            || !heard
                .iter()
                .map(Arc::as_ptr)
                .eq(self.heard.iter().map(Arc::as_ptr));
        if has_news {
            snapshot.fleet.rank_clusters();
            self.heard = heard;
        }
        self.publish(membership, has_news);
        let spent = started.elapsed();
        if spent > CHEAP {
            self.rests_until = started + (spent * REST).min(MAX_REST);
        }
    }

    fn judge(&mut self, model: &Model, snapshot: &Snapshot, membership: &Membership) {
        let own = own_health::judge(model, snapshot, &self.binds, &mut self.watchlist);
        let answers = own_health::answers(&own, &membership.declared, &snapshot.fleet);
        self.workers.shared.health_answers.store(Arc::new(answers));
        if *self.own != own {
            self.own = Arc::new(own);
        }
    }

    fn publish(&self, membership: &Membership, has_news: bool) {
        let is_idle = self.drained_since.is_some_and(|since| {
            since.elapsed().as_secs() >= IDLE_SECONDS as u64
                && self.workers.quiet_seconds() >= IDLE_SECONDS
        });
        let last = self.view.borrow().clone();
        let is_as_before =
            |it: &Arc<View>| it.is_idle == is_idle && it.listener_error == self.listener_error;
        if !has_news && last.as_ref().is_some_and(is_as_before) {
            return;
        }
        let peers = membership.peers.iter().zip(&self.heard);
        let view = View {
            own: self.own.clone(),
            peers: peers
                .map(|(peer, view)| (peer.name.clone(), PeerView::clone(view)))
                .collect(),
            is_idle,
            listener_error: self.listener_error.clone(),
        };
        if last.as_deref() != Some(&view) {
            self.view.send_replace(Some(Arc::new(view)));
        }
    }
}

fn bind_error(socket: Socket, bind: &Bind) -> Option<Str> {
    let why = match bind {
        Bind::Listening => return None,
        Bind::InUse => "the port is in use",
        Bind::AddressNotLocal => "the address is not one of this host's",
        Bind::Failed(why) => why.as_str(),
    };
    let address = socket.address;
    Some(format!("cannot listen on {address}: {why}; check --peer-listen").into())
}
