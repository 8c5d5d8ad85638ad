//! The one connection to a member: made, probed and given fresh credentials by a task of its own.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::HeaderValue;
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tombolo_cluster::{Backoff, client_builder};
use tower::layer::layer_fn;
use tower::util::MapRequestLayer;

use super::allowance::Allowance;
use super::{Access, Restrictions, eks, kubeconfig};
use crate::Fault;

const PROBE_INTERVAL: Duration = Duration::from_secs(3);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a member that sent too much is left alone, since each try reads up to the limit.
const TOO_LARGE_PAUSE: Duration = Duration::from_secs(60);

/// Dropping it ends the task.
pub(crate) struct Link {
    pub serial: u64,
    pub allowance: Allowance,
    access: watch::Sender<Access>,
    _task: AbortOnDropHandle<()>,
}

/// Where a member is, and who we are to it.
pub(super) struct Endpoint {
    pub config: Config,
    /// All but the token. While it stays the same, so does the client, with its connections and
    /// watches.
    pub identity: String,
    pub token: Option<String>,
}

/// Turns [`Access`] into a client, reusing what it can.
pub(super) struct Dialer {
    restrictions: Restrictions,
    allowance: Allowance,
    eks: eks::Session,
    current: Option<Connection>,
}

struct Connection {
    identity: String,
    client: Client,
    authorization: Arc<Mutex<Option<HeaderValue>>>,
}

impl Link {
    /// `report` gets each new client that works, and each new reason why none does.
    pub fn start<Sent: Future<Output = ()> + Send>(
        serial: u64,
        access: &Access,
        restrictions: Restrictions,
        report: impl Fn(Result<Client, Fault>) -> Sent + Send + 'static,
    ) -> Self {
        let (access, mut latest) = watch::channel(access.clone());
        let mut dialer = Dialer::new(restrictions);
        let allowance = dialer.allowance.clone();
        let task = tokio::spawn(async move {
            let mut last = None;
            let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(15));
            loop {
                let access = latest.borrow_and_update().clone();
                let mut result = dialer.reach(&access).await;
                if result
                    .as_ref()
                    .is_err_and(|fault| fault.reason == "Unauthorized")
                {
                    dialer.eks.forget();
                    result = dialer.reach(&access).await;
                }
                let state = Some(result.as_ref().err().cloned());
                let is_too_large = result
                    .as_ref()
                    .is_err_and(|fault| fault.reason == Fault::TOO_LARGE);
                let pause = if result.is_ok() {
                    backoff.reset();
                    PROBE_INTERVAL
                } else if is_too_large {
                    TOO_LARGE_PAUSE
                } else {
                    backoff.next_delay()
                };
                if state != last || matches!(result, Ok((_, true))) {
                    report(result.map(|(client, _)| client)).await;
                }
                last = state;
                if let Ok(Err(_)) = timeout(pause, latest.changed()).await {
                    return;
                }
                if is_too_large {
                    dialer.allowance.reopen();
                }
            }
        });
        Self {
            serial,
            allowance,
            access,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn update(&self, access: &Access) {
        self.access.send_replace(access.clone());
    }
}

impl Dialer {
    pub fn new(restrictions: Restrictions) -> Self {
        Self {
            allowance: Allowance::new(restrictions.max_member_mib),
            restrictions,
            eks: eks::Session::default(),
            current: None,
        }
    }

    /// Returns a client, and whether it is a new one.
    pub async fn dial(&mut self, access: &Access) -> Result<(Client, bool), Fault> {
        let Endpoint {
            config,
            identity,
            token,
        } = match access {
            Access::Eks(cluster) => self.eks.endpoint(cluster, &self.restrictions).await?,
            Access::Kubeconfig(encoded) => {
                kubeconfig::endpoint(encoded, &self.restrictions).await?
            }
            Access::Unusable(fault) => return Err(fault.clone()),
        };
        let header = token
            .map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())))
            .transpose();
        let mut header = header.map_err(|_| unusable())?;
        header
            .iter_mut()
            .for_each(|header| header.set_sensitive(true));

        let kept = self
            .current
            .take()
            .filter(|current| current.identity == identity);
        let is_new = kept.is_none();
        let current = self
            .current
            .insert(kept.map_or_else(|| Connection::new(&config, identity, &self.allowance), Ok)?);
        *current
            .authorization
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = header;
        Ok((current.client.clone(), is_new))
    }

    /// Dials, and asks for something that any user who has signed in may read.
    async fn reach(&mut self, access: &Access) -> Result<(Client, bool), Fault> {
        let (client, is_new) = self.dial(access).await?;
        let answer = match timeout(PROBE_TIMEOUT, client.list_core_api_versions()).await {
            Ok(answer) => answer.map_err(Fault::from),
            Err(_) => Err(Fault::new(
                "Unreachable",
                format!("no answer within {PROBE_TIMEOUT:?}"),
            )),
        };
        let answer = self.allowance.check().and(answer);
        if answer.is_err() {
            self.current = None;
        }
        answer.map(|_| (client, is_new))
    }
}

impl Connection {
    fn new(config: &Config, identity: String, allowance: &Allowance) -> Result<Self, Fault> {
        let authorization = Arc::new(Mutex::new(None::<HeaderValue>));
        let shared = authorization.clone();
        let authorize = MapRequestLayer::new(move |mut request: http::Request<Body>| {
            if let Some(header) = shared
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone()
            {
                request
                    .headers_mut()
                    .insert(http::header::AUTHORIZATION, header);
            }
            request
        });
        let meter = layer_fn(|transport| allowance.guard(transport));
        let client = client_builder(config)
            .map_err(|_| unusable())?
            .with_layer(&authorize)
            .with_layer(&meter)
            .build();
        Ok(Self {
            identity,
            client,
            authorization,
        })
    }
}

fn unusable() -> Fault {
    Fault::new(
        "CredentialsInvalid",
        "the member's token, certificate, key, authority or proxy cannot be used",
    )
}
