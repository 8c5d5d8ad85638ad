//! The objects of files or of a cluster, translated, for a command to look at.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Client;
use kube::api::{ApiResource, ListParams};
use tokio::sync::mpsc;
use tombolo_api::Kind;
use tombolo_cluster::ClusterArgs;
use tombolo_cluster::source::{Need, Source, Subscription, Update};
use tombolo_cluster::watch::{self, Query};
use tombolo_fleet::member::{self, Restrictions};
use tombolo_manifest::Files;
use tombolo_translate::{Config, Exposure, Translator};

use crate::flags::TranslationFlags;
use crate::installation::{InstallationFlag, Settings};

const SYNC_TIMEOUT: Duration = Duration::from_secs(30);
const FILE_POLL: Duration = Duration::from_millis(500);

/// Where to look.
#[derive(clap::Args)]
#[group(skip)]
pub struct SourceFlags {
    /// Read these manifests and not a cluster (repeatable)
    #[arg(long, env = "TOMBOLO_FILES", value_name = "PATH")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    pub translation: TranslationFlags,
    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pub installation: InstallationFlag,
}

/// It only ever reads.
pub struct Loaded {
    pub translator: Translator,
    origin: Origin,
}

/// A member, as its hub may read it.
pub struct LoadedMember {
    pub loaded: Loaded,
    pub unreadable: Vec<Kind>,
}

enum Origin {
    Files(Files),
    Cluster {
        client: Client,
        source: Source,
        updates: mpsc::Receiver<Update>,
    },
}

impl Loaded {
    pub async fn open(flags: &SourceFlags) -> Result<Self> {
        if flags.files.is_empty() {
            let client = flags.cluster.connect().await?;
            let settings = flags
                .installation
                .learn(&client, &flags.translation)
                .await?;
            return Self::of_cluster(Self::cluster_config(&settings)?, client).await;
        }
        let mut translator = Translator::new(flags.translation.for_files()?);
        crate::check::load(&flags.files, &mut translator, |_, _, _| {})
            .context("cannot read the files")?;
        translator.settle();
        Ok(Self {
            translator,
            origin: Origin::Files(Files::new(flags.files.clone())?),
        })
    }

    /// Addresses, and whether Gateways serve, come from the status that the running controller
    /// wrote.
    pub fn cluster_config(settings: &Settings) -> Result<Config> {
        let config = settings.flags.for_cluster(settings.namespace.clone())?;
        Ok(Config {
            exposure: Exposure::Published,
            allowed_addresses: crate::flags::any_address(),
            ..config
        })
    }

    /// `fallback` is for a member whose own installation the hub may not look up. With `has_files`, a
    /// parent that exists nowhere is reported.
    pub async fn of_member(
        hub: &Client,
        report: &member::Report,
        restrictions: &Restrictions,
        (installation, flags): (&InstallationFlag, &TranslationFlags),
        fallback: &Config,
        has_files: bool,
    ) -> Result<LoadedMember> {
        report.reachable()?;
        let client = member::connect(hub, &report.namespace, &report.name, restrictions).await?;
        let config = if is_forbidden(&client, &ApiResource::erase::<Deployment>(&())).await {
            fallback.clone()
        } else {
            Self::cluster_config(&installation.learn(&client, flags).await?)?
        };
        let refusals = join_all(Kind::ALL.iter().map(async |&kind| {
            let resource = watch::resource(kind, kind.versions()[0]);
            is_forbidden(&client, &resource).await.then_some(kind)
        }));
        let unreadable: Vec<_> = refusals.await.into_iter().flatten().collect();
        let config = Config {
            standalone: has_files,
            ..config
        };
        let loaded = Self::read(config, client, &unreadable).await?;
        Ok(LoadedMember { loaded, unreadable })
    }

    pub async fn of_cluster(config: Config, client: Client) -> Result<Self> {
        Self::read(config, client, &[]).await
    }

    async fn read(config: Config, client: Client, unreadable: &[Kind]) -> Result<Self> {
        let kinds = Kind::ALL.iter().copied().filter(|kind| {
            !matches!(kind, Kind::Pod | Kind::Node)
                && !config.ignored_kinds.contains(kind)
                && !unreadable.contains(kind)
        });
        let kinds = kinds.filter(|kind| config.kong.is_some() || !kind.is_only_for_kong());
        let subscriptions = kinds.map(|kind| Subscription {
            kind,
            query: Query::of(kind),
            need: match kind {
                Kind::Service => Need::Required,
                Kind::ConfigMap if config.nginx.config_map.is_some() => Need::Required,
                Kind::OpaqueSecret => Need::OnDemand,
                _ => Need::Optional,
            },
        });
        let (sender, updates) = mpsc::channel(1024);
        let source = Source::start(&client, subscriptions.collect(), None, &sender);
        let mut loaded = Self {
            translator: Translator::new(config),
            origin: Origin::Cluster {
                client,
                source,
                updates,
            },
        };
        let deadline = tokio::time::Instant::now() + SYNC_TIMEOUT;
        while let Origin::Cluster { source, .. } = &loaded.origin
            && let Some(stuck) = source.waiting_for().pop()
        {
            tokio::time::timeout_at(deadline, loaded.receive())
                .await
                .map_err(|_| anyhow!("cannot read {stuck}"))?;
        }
        loaded.translator.settle();
        Ok(loaded)
    }

    pub fn client(&self) -> Option<&Client> {
        if let Origin::Cluster { client, .. } = &self.origin {
            Some(client)
        } else {
            None
        }
    }

    /// Waits until something may have changed, and takes it in.
    pub async fn advance(&mut self) {
        self.receive().await;
        self.translator.settle();
    }

    async fn receive(&mut self) {
        match &mut self.origin {
            Origin::Files(files) => {
                tokio::time::sleep(FILE_POLL).await;
                for change in files.reload() {
                    self.translator.apply(change);
                }
            }
            Origin::Cluster {
                source, updates, ..
            } => {
                let mut burst = Vec::new();
                updates.recv_many(&mut burst, 1024).await;
                for update in burst {
                    crate::intake::take(update, source, &mut self.translator, &mut Vec::new());
                }
            }
        }
    }
}

/// Any other failure shows when the resource is read.
async fn is_forbidden(client: &Client, resource: &ApiResource) -> bool {
    let api = watch::dynamic_api(client, None, resource);
    let one = ListParams::default().limit(1);
    let answer = tokio::time::timeout(SYNC_TIMEOUT, api.list(&one)).await;
    matches!(answer, Ok(Err(error)) if tombolo_cluster::status_code(&error) == Some(403))
}
