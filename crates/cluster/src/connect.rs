//! Finding the cluster.

use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

/// The flags that choose a cluster.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, the pod's own credentials, or ~/.kube/config]
    #[arg(long, env = "TOMBOLO_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "TOMBOLO_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// Holds only text, because a parser's error can quote the file, keys and all.
    #[error("cannot use the kubeconfig: {0}; name another with --kubeconfig")]
    Kubeconfig(String),
    #[error("cannot use the pod's credentials")]
    InCluster(#[from] kube::config::InClusterError),
    #[error("cannot make a client for the cluster")]
    Client(#[from] kube::Error),
}

impl ClusterArgs {
    /// Whether we run in a pod of the cluster that we use.
    pub fn is_in_pod(&self) -> bool {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        self.kubeconfig.is_none()
            && self.context.is_none()
            && !is_set("KUBECONFIG")
            && is_set("KUBERNETES_SERVICE_HOST")
    }

    /// Makes a client. The cluster need not be up.
    pub async fn connect(&self) -> Result<Client, ConnectError> {
        let config = if self.is_in_pod() {
            Config::incluster()?
        } else {
            self.read_kubeconfig().await.map_err(refusal)?
        };
        Ok(crate::client_builder(&config)?.build())
    }

    /// The URL of the API server in the kubeconfig.
    pub async fn server(&self) -> Result<String, ConnectError> {
        let config = self.read_kubeconfig().await.map_err(refusal)?;
        Ok(config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned())
    }

    async fn read_kubeconfig(&self) -> Result<Config, KubeconfigError> {
        let kubeconfig = self
            .kubeconfig
            .as_ref()
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        Config::from_custom_kubeconfig(kubeconfig, &options).await
    }
}

fn refusal(error: KubeconfigError) -> ConnectError {
    ConnectError::Kubeconfig(match error {
        KubeconfigError::Parse(_) => "it is not a valid kubeconfig file".to_owned(),
        other => other.to_string(),
    })
}
