//! The DNS server as a library, for tests that hand it a Model.

use std::sync::Arc;

use anyhow::Result;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tombolo_dns::{Options, Server};
use tombolo_model::Model;
use tombolo_model::dns::Dns;

/// Serves until the lab ends.
pub fn serve(options: Options, dns: Dns) -> Result<()> {
    let (_, models) = watch::channel(Some(Arc::new(Model {
        dns,
        ..Model::default()
    })));
    tokio::spawn(
        Server::bind(options, &mut Registry::default())?.run(models, CancellationToken::new()),
    );
    Ok(())
}
