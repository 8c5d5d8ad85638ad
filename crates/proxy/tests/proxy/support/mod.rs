//! A proxy under test, builders for its Model, and the servers and clients around it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use prometheus_client::registry::Registry;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};
pub use tombolo_model::*;
use tombolo_proxy::{LogOutput, Options, Proxy};

mod pki;
mod web;

pub use pki::*;
pub use web::*;

/// Long enough for anything that is going to happen, however busy the machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A proxy with one Gateway, whose listeners are all on `address`.
pub struct Rig {
    pub proxy: Proxy,
    pub address: SocketAddr,
    pub model: Model,
    models: watch::Sender<Option<Arc<Model>>>,
    registry: Registry,
}

impl Rig {
    /// Starts with one HTTP listener called `web`. Nothing is served until [`Rig::apply`].
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options {
            workers: 2.try_into().unwrap(),
            ..Options::default()
        };
        adjust(&mut options);
        let has_nginx_metrics = options.max_nginx_metrics > 0;
        let models = watch::Sender::new(None);
        let mut registry = Registry::default();
        let proxy = Proxy::start(options, models.subscribe(), &mut registry).unwrap();
        if has_nginx_metrics {
            proxy.register_nginx_metrics(&mut registry, "ns".into(), "pod".into());
        }
        let mut rig = Self {
            proxy,
            address: free_address(),
            model: Model::default(),
            models,
            registry,
        };
        rig.listen([rig.listener("web", Protocol::Http)]);
        rig
    }

    /// Serves `rule` on `web`, with `upstream` as `app`.
    pub async fn serving(rule: Rule, upstream: Upstream) -> Self {
        let mut rig = Self::new();
        rig.route(route("app", [rule]))
            .upstream("app", upstream)
            .apply()
            .await;
        rig
    }

    pub fn listener(&self, name: &str, protocol: Protocol) -> Listener {
        Listener {
            id: listener_id(name),
            port: 8080,
            sockets: vec![Socket {
                transport: protocol.transport(),
                address: self.address,
            }],
            protocol,
            hostname: None,
            certificates: Vec::new(),
            client_validation: None,
            settings: None,
        }
    }

    pub fn listen(&mut self, listeners: impl Into<Vec<Listener>>) -> &mut Self {
        let gateway = Gateway {
            listeners: listeners.into(),
            backend_certificate: None,
        };
        self.model
            .gateways
            .insert(listener_id("").owner, Arc::new(gateway));
        self
    }

    pub fn route(&mut self, route: Route) -> &mut Self {
        self.model
            .routes
            .insert(route.origin.clone(), Arc::new(route));
        self
    }

    pub fn upstream(&mut self, name: &str, upstream: Upstream) -> &mut Self {
        self.model
            .upstreams
            .insert(upstream_id(name), Arc::new(upstream));
        self
    }

    pub async fn apply(&self) {
        let model = Arc::new(self.model.clone());
        self.models.send_replace(Some(model.clone()));
        self.proxy
            .applied()
            .wait_for(|applied| applied.as_ref().is_some_and(|a| Arc::ptr_eq(a, &model)))
            .await
            .unwrap();
    }

    pub async fn get(&self, target: &str) -> Reply {
        self.send(request("GET", target, &[])).await
    }

    pub async fn send(&self, request: http::Request<Payload>) -> Reply {
        Client::http1(connect(self.address).await)
            .await
            .send(request)
            .await
    }

    /// The value of the series whose name and labels are `series`, or 0 if there is none.
    pub fn metric(&self, series: &str) -> u64 {
        self.metrics()
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or(0)
    }

    pub fn metrics(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        text
    }

    pub fn errors(&self, reason: &str) -> u64 {
        self.metric(&format!("proxy_errors_total{{reason=\"{reason}\"}}"))
    }
}

pub fn listener_id(name: &str) -> ListenerId {
    ListenerId {
        owner: Origin::new(OriginKind::Gateway, "ns", "gateway"),
        name: name.into(),
    }
}

pub fn upstream_id(name: &str) -> UpstreamId {
    let service = Origin::new(OriginKind::Service, "ns", name);
    UpstreamId {
        service,
        port: 80,
        transport: Transport::Tcp,
        without_balancing: false,
    }
}

pub fn route(name: &str, rules: impl Into<Vec<Rule>>) -> Route {
    Route {
        origin: Origin::new(OriginKind::HttpRoute, "ns", name),
        created: None,
        listeners: vec![listener_id("web")],
        hostnames: Vec::new(),
        rules: rules.into(),
        certificates: Vec::new(),
    }
}

pub fn rule(prefix: &str, upstream: &str) -> Rule {
    matching(PathMatch::Prefix(prefix.into()), upstream)
}

pub fn matching(path: PathMatch, upstream: &str) -> Rule {
    Rule {
        matches: vec![Match {
            path,
            ..Match::default()
        }],
        backends: vec![backend(upstream, 1)],
        ..Rule::default()
    }
}

pub fn with_policy(rule: Rule, adjust: impl FnOnce(&mut Policy)) -> Rule {
    let mut policy = rule.policy().clone();
    adjust(&mut policy);
    Rule {
        policy: policy.shared(),
        ..rule
    }
}

/// An Ingress with one path, as ingress-nginx's annotations make it.
pub fn ingress(
    path: &str,
    service: &str,
    adjust: impl FnOnce(&mut nginx::Location, &mut nginx::Settings),
) -> Route {
    let origin = Origin::new(OriginKind::Ingress, "ns", "app");
    let mut settings = nginx::Settings {
        ingress: origin.clone(),
        is_nginx_like: true,
        global: None,
        block: Default::default(),
        limits: Default::default(),
        cors: None,
        redirects: Default::default(),
        balancing: Default::default(),
        proxying: Default::default(),
        errors: Default::default(),
        mirror: None,
        tracing: Default::default(),
    };
    let mut location = nginx::Location {
        path: path.into(),
        service: Some((service.into(), "80".into())),
        settings: Arc::new(settings.clone()),
        server: Default::default(),
        access: Default::default(),
        last_step: None,
        canary: None,
    };
    adjust(&mut location, &mut settings);
    location.settings = Arc::new(settings);
    let rule = with_policy(rule(path, service), |it| {
        it.nginx = Some(Arc::new(location))
    });
    Route {
        origin,
        ..route("app", [rule])
    }
}

/// Returns the lines that the proxy will write in this format.
pub fn log_as(format: &str, options: &mut Options) -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    options.access_log_format = Some(Arc::new(format.parse().unwrap()));
    options.access_log_output = LogOutput::new(move |line| _ = sender.send(line.to_owned()));
    lines
}

/// A backend that never answers, and tells of each head that it gets.
pub async fn unanswering() -> (SocketAddr, mpsc::UnboundedReceiver<String>) {
    let (sender, heads) = mpsc::unbounded_channel();
    let address = tcp_server(move |mut stream| {
        let sender = sender.clone();
        async move {
            if let Some(head) = read_head(&mut stream).await {
                _ = sender.send(head);
            }
            std::future::pending::<()>().await;
        }
    });
    (address.await, heads)
}

/// Sends a request, and leaves once the backend has it. Returns the head that the backend got.
pub async fn abandon(proxy: SocketAddr, heads: &mut mpsc::UnboundedReceiver<String>) -> String {
    let mut client = connect(proxy).await;
    let request = b"GET / HTTP/1.1\r\nhost: a.test\r\n\r\n";
    client.write_all(request).await.unwrap();
    soon(heads.recv()).await.unwrap()
}

pub fn backend(upstream: &str, weight: u32) -> Backend {
    Backend {
        weight,
        upstream: Some(upstream_id(upstream)),
        filters: Vec::new(),
    }
}

pub fn upstream(addresses: impl IntoIterator<Item = SocketAddr>) -> Upstream {
    let mut endpoints: Vec<_> = addresses
        .into_iter()
        .map(|address| Endpoint {
            address,
            draining: false,
        })
        .collect();
    endpoints.sort();
    Upstream {
        endpoints,
        ..Upstream::default()
    }
}

pub fn with_balancing(
    upstream: Upstream,
    adjust: impl FnOnce(&mut balancing::Balancing),
) -> Upstream {
    let mut balancing = balancing::Balancing {
        origin: Origin::new(OriginKind::KongUpstreamPolicy, "ns", "policy"),
        algorithm: None,
        slots: None,
        hash_on: None,
        hash_fallback: None,
        sticky_cookie: None,
        active: None,
        passive: None,
        threshold: None,
    };
    adjust(&mut balancing);
    Upstream {
        balancing: Some(Arc::new(balancing)),
        ..upstream
    }
}

/// An address that nothing listens on. Its port lies below those that the system hands out by
/// itself.
pub fn free_address() -> SocketAddr {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 100) as u16 * 200;
    let ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    let mut addresses = ports.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    addresses
        .find(|address| std::net::TcpListener::bind(address).is_ok())
        .unwrap()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    soon(wait).await;
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .expect("it never happened")
}
