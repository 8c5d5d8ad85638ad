//! Starts the pushes to Kong.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tombolo_cluster::lease::Leadership;
use tombolo_kong::{Access, Pusher};

use super::control::Input;
use super::{Args, Parts};

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Kong")]
pub struct Flags {
    /// The token for Kong's Admin API
    #[arg(
        long,
        env = "TOMBOLO_KONG_ADMIN_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    kong_admin_token: Option<String>,

    /// A file that holds the token. It is read for every call
    #[arg(
        long,
        env = "TOMBOLO_KONG_ADMIN_TOKEN_FILE",
        value_name = "FILE",
        conflicts_with = "kong_admin_token"
    )]
    kong_admin_token_file: Option<PathBuf>,

    /// The authorities that sign the Admin API's certificate [default: the system's]
    #[arg(long, env = "TOMBOLO_KONG_ADMIN_CA_FILE", value_name = "FILE")]
    kong_admin_ca_file: Option<PathBuf>,

    /// The name to expect in that certificate [default: the URL's host, or the endpoint's address]
    #[arg(long, env = "TOMBOLO_KONG_ADMIN_SERVER_NAME", value_name = "NAME")]
    kong_admin_server_name: Option<String>,

    /// Accept any certificate from the Admin API
    #[arg(
        long,
        env = "TOMBOLO_KONG_ADMIN_TLS_SKIP_VERIFY",
        conflicts_with = "kong_admin_ca_file"
    )]
    kong_admin_tls_skip_verify: bool,

    /// A client certificate for the Admin API
    #[arg(
        long,
        env = "TOMBOLO_KONG_ADMIN_CERT_FILE",
        value_name = "FILE",
        requires = "kong_admin_key_file"
    )]
    kong_admin_cert_file: Option<PathBuf>,

    /// Its key
    #[arg(
        long,
        env = "TOMBOLO_KONG_ADMIN_KEY_FILE",
        value_name = "FILE",
        requires = "kong_admin_cert_file"
    )]
    kong_admin_key_file: Option<PathBuf>,
}

/// Does nothing unless Kong is the data plane. In a cluster, only the leader pushes.
pub(super) fn start(args: &Args, parts: &mut Parts, leadership: Option<Leadership>) -> Result<()> {
    if !args.translation.uses_kong() {
        return Ok(());
    }
    let flags = args.kong.clone();
    let access = Access {
        token: flags.kong_admin_token,
        token_file: flags.kong_admin_token_file,
        authorities: flags.kong_admin_ca_file,
        server_name: flags.kong_admin_server_name,
        skip_verify: flags.kong_admin_tls_skip_verify,
        identity: flags.kong_admin_cert_file.zip(flags.kong_admin_key_file),
    };
    let may_push = Arc::new(move || leadership.as_ref().is_none_or(Leadership::is_leader));
    let pusher = Pusher::new(
        args.translation.kong_admin_url.clone(),
        access,
        may_push,
        &mut parts.registry,
    )?;
    let mut reports = pusher.reports();
    let inputs = parts.inputs.clone();
    let models = parts.models.subscribe();
    parts.tasks.spawn(async move {
        pusher.run(models).await;
        Ok(())
    });
    parts.tasks.spawn(async move {
        while reports.changed().await.is_ok() {
            let report = reports.borrow_and_update().clone();
            inputs
                .send(Input::Kong(report))
                .await
                .ok()
                .context("translation stopped")?;
        }
        Ok(())
    });
    Ok(())
}
