//! `tombolo dns stub`: joins our zones to a cluster's CoreDNS.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tombolo_api::{Kind, ObjectRef};
use tombolo_cluster::{ClusterArgs, describe, status_code};
use tombolo_dns::corefile::{self, Stub};

use crate::flags::{self, ZoneFlags};

const KEY: &str = "Corefile";
/// How often to start again when somebody else edits the ConfigMap at the same time.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo dns stub --server 10.96.0.53
  tombolo dns stub --service tombolo-system/tombolo-dns --apply
  tombolo dns stub --server 10.96.0.53 --form coredns-custom | kubectl apply --server-side -f -")]
pub struct Args {
    /// Add the block to the cluster's Corefile, in place of any earlier one
    #[arg(long, env = "TOMBOLO_APPLY")]
    apply: bool,

    /// What to print
    #[arg(
        long,
        env = "TOMBOLO_FORM",
        value_name = "FORM",
        default_value = "block",
        conflicts_with = "apply"
    )]
    form: Form,

    /// A copy of the cluster's Corefile, whose settings the other names of route zones keep
    #[arg(
        long,
        env = "TOMBOLO_COREFILE",
        value_name = "PATH",
        conflicts_with = "apply"
    )]
    corefile: Option<PathBuf>,

    /// The Service in front of tombolo's DNS server
    #[arg(long, env = "TOMBOLO_SERVICE", value_name = "NS/NAME", value_parser = flags::service, default_value = "xcc-dns/dns-server")]
    service: ObjectRef,

    /// The address of tombolo's DNS server, in place of that Service's cluster IP
    #[arg(long, env = "TOMBOLO_SERVER", value_name = "IP[:PORT]", value_parser = server)]
    server: Option<SocketAddr>,

    /// The ConfigMap that holds the Corefile
    #[arg(
        long,
        env = "TOMBOLO_CONFIGMAP",
        value_name = "NS/NAME",
        default_value = "kube-system/coredns"
    )]
    #[arg(value_parser = |text: &str| flags::namespaced(Kind::ConfigMap, text))]
    configmap: ObjectRef,

    #[command(flatten)]
    zones: ZoneFlags,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    /// Server blocks for a Corefile
    Block,
    /// The ConfigMap that CoreDNS imports on AKS and K3s
    CorednsCustom,
    /// The ConfigMap of kube-dns, as on GKE, which NodeLocal DNSCache reads too
    StubDomains,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let server = match args.server {
        Some(server) => server,
        None => cluster_ip(&args)
            .await
            .context("cannot find the DNS server; name it with --service or --server")?,
    };
    let names = |zones: &[tombolo_api::Str]| zones.iter().map(ToString::to_string).collect();
    let stub = Stub {
        zones: names(&args.zones.dns_zone),
        route_zones: names(&args.zones.dns_route_zone),
        server,
    };
    if !args.apply {
        return Ok(crate::print(&printed(&args, &stub)?)?);
    }
    let id = &args.configmap;
    let changed = apply(args.cluster.connect().await?, id, &stub)
        .await
        .with_context(|| format!("cannot edit {id}"))?;
    Ok(crate::print(&format!(
        "{id} {}\n",
        if changed { "updated" } else { "unchanged" }
    ))?)
}

fn printed(args: &Args, stub: &Stub) -> anyhow::Result<String> {
    let corefile = match &args.corefile {
        Some(path) => std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => corefile::USUAL_COREFILE.to_owned(),
    };
    if args.corefile.is_none() && !stub.route_zones.is_empty() {
        tracing::warn!(
            "with no --corefile, other names of route zones lose any hosts or rewrites that it has"
        );
    }
    let (name, key, text) = match args.form {
        Form::Block => return Ok(stub.block(&corefile)?),
        Form::CorednsCustom => ("coredns-custom", "tombolo.server", stub.block(&corefile)?),
        Form::StubDomains => (
            "kube-dns",
            "stubDomains",
            json!(stub.stub_domains()?).to_string(),
        ),
    };
    let metadata = json!({ "name": name, "namespace": "kube-system" });
    let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { key: text } });
    Ok(format!("{map:#}\n"))
}

async fn cluster_ip(args: &Args) -> anyhow::Result<SocketAddr> {
    let id = &args.service;
    let api: Api<Service> = Api::namespaced(args.cluster.connect().await?, &id.namespace);
    let service = api
        .get(&id.name)
        .await
        .map_err(|error| anyhow!("{id}: {}", describe(&error)))?;
    let spec = service.spec.unwrap_or_default();
    let ip: IpAddr = spec
        .cluster_ip
        .and_then(|ip| ip.parse().ok())
        .with_context(|| format!("{id} has no cluster IP"))?;
    let udp = spec
        .ports
        .into_iter()
        .flatten()
        .find(|port| port.protocol.as_deref() == Some("UDP"));
    Ok(SocketAddr::new(
        ip,
        udp.with_context(|| format!("{id} has no UDP port"))?
            .port
            .try_into()?,
    ))
}

/// Returns whether the Corefile changed. It needs only `get` and `update`, as the patcher that it
/// replaces does.
async fn apply(client: Client, id: &ObjectRef, stub: &Stub) -> anyhow::Result<bool> {
    let api: Api<ConfigMap> = Api::namespaced(client, &id.namespace);
    for attempt in 1.. {
        let mut map = api
            .get(&id.name)
            .await
            .map_err(|error| anyhow!(describe(&error)))?;
        if let Some(manager) =
            corefile::manager(map.labels(), map.annotations()).filter(|_| attempt == 1)
        {
            tracing::warn!("{id} is managed by {manager}, whose next update can undo this edit");
        }
        let text = map
            .data
            .as_mut()
            .and_then(|data| data.get_mut(KEY))
            .with_context(|| format!("it has no key {KEY}"))?;
        let edited = stub.apply(text)?;
        if std::mem::replace(text, edited) == *text {
            return Ok(false);
        }
        match api.replace(&id.name, &PostParams::default(), &map).await {
            Err(error) if status_code(&error) == Some(409) && attempt < ATTEMPTS => {}
            Err(error) => return Err(anyhow!(describe(&error))),
            Ok(_) => break,
        }
    }
    Ok(true)
}

fn server(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse()
        .or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, 53)))
        .map_err(|_| "expected IP or IP:PORT")
}
