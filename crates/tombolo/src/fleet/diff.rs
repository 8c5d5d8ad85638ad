//! `tombolo fleet diff`: what applying hub objects would change on each member.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use kube::Client;
use serde_json::Value;
use similar::TextDiff;
use tombolo_cluster::ClusterArgs;
use tombolo_fleet::member;
use tombolo_fleet::place::Parcel;
use tombolo_fleet::preview::diff::{self, Change, Outcome, Stored};
use tombolo_fleet::preview::{self, Cluster, Hub};

use super::{label, place, subdomain};
use crate::check::UNREADABLE;
use crate::printable;

const MEMBERS_AT_ONCE: usize = 8;
const MEMBER_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo fleet place shop -f manifests/ --selector tier=edge | tombolo fleet diff -f - --context hub
  tombolo fleet diff shop -f manifests/ --context hub     With the selector and overrides that shop has
  tombolo fleet diff shop --context hub                   What its members still lack

Exit status: 0 nothing would change, 1 something would, 2 something is refused or cannot be read.")]
pub struct DiffArgs {
    /// A Placement on the hub. The files, if any, then stand for its manifests
    #[arg(value_parser = subdomain, required_unless_present = "filename")]
    name: Option<String>,

    /// A file or a folder of hub objects, or - for standard input (repeatable)
    #[arg(long, short, env = "TOMBOLO_FILENAME", value_name = "PATH")]
    filename: Vec<PathBuf>,

    /// The namespace on the hub, for objects that name none
    #[arg(long, env = "TOMBOLO_NAMESPACE", value_name = "NAME", default_value = "default", value_parser = label)]
    namespace: String,

    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    members: crate::run::MemberFlags,
}

pub async fn diff(args: &DiffArgs) -> Result<ExitCode> {
    let client = args.cluster.connect().await?;
    let mut hub = Hub::default();
    let mut namespaces = Vec::new();
    for document in args.objects(&client).await? {
        let mistakes = hub.add((), &document, &args.namespace).unwrap_or_default();
        if let Some(mistake) = mistakes.first() {
            let [kind, name] =
                [&document["kind"], &document["metadata"]["name"]].map(Value::as_str);
            bail!(
                "{} {}: {}",
                kind.unwrap_or_default(),
                name.unwrap_or_default(),
                mistake.invalid
            );
        }
        let namespace = document["metadata"]["namespace"].as_str();
        namespaces.push(namespace.unwrap_or(&args.namespace).to_owned());
    }
    ensure!(
        hub.has_sources(),
        "the input holds no Placement; name one, or see tombolo fleet place"
    );
    hub.fetch_secrets(&client).await?;
    let stored = hub.stored(&client).await?;

    namespaces.sort();
    namespaces.dedup();
    let mut members = Vec::new();
    for namespace in &namespaces {
        let listed = member::list(&client, Some(namespace)).await;
        members.extend(listed.map_err(|error| anyhow!(tombolo_cluster::describe(&error)))?);
    }
    members.retain(|it| hub.concerns(&stored, &it.into()));
    ensure!(
        !members.is_empty(),
        "no member is selected; see kubectl get fleetmembers --show-labels"
    );

    let mut status = 0;
    let asked = members
        .iter()
        .map(|it| async { (&it.name, args.ask(&client, &hub, &stored, it).await) });
    let mut answers = futures::stream::iter(asked).buffered(MEMBERS_AT_ONCE);
    while let Some((name, answer)) = answers.next().await {
        let text = match answer {
            Ok(changes) if changes.is_empty() => format!("# {name}: no change\n"),
            Ok(changes) => {
                let is_refused = changes
                    .iter()
                    .any(|it| matches!(it.outcome, Outcome::Refused(_)));
                status = status.max(if is_refused { UNREADABLE } else { 1 });
                changes
                    .iter()
                    .map(|change| render(name, change))
                    .collect::<Result<_>>()?
            }
            Err(error) => {
                status = UNREADABLE;
                format!(
                    "# {name}: cannot be read: {}\n",
                    printable(&format!("{error:#}"))
                )
            }
        };
        crate::print(&text)?;
    }
    Ok(ExitCode::from(status))
}

impl DiffArgs {
    async fn objects(&self, hub: &Client) -> Result<Vec<Value>> {
        let documents = place::read(&self.filename)?;
        let has_sources = documents
            .iter()
            .any(|(_, it)| preview::is_source(&it.value));
        let Some(name) = self.name.as_ref().filter(|_| !has_sources) else {
            return Ok(documents.into_iter().map(|(_, it)| it.value).collect());
        };
        let stored = diff::placement(hub, &self.namespace, name).await?;
        if self.filename.is_empty() {
            return Ok(vec![stored]);
        }
        let parcel = Parcel::new(&self.namespace, name, &stored);
        Ok(place::wrap(parcel, documents)?.objects)
    }

    async fn ask(
        &self,
        client: &Client,
        hub: &Hub<()>,
        stored: &Stored,
        report: &member::Report,
    ) -> Result<Vec<Change>> {
        report.reachable()?;
        let restrictions = self.members.restrictions();
        let asked = async {
            let member =
                member::connect(client, &report.namespace, &report.name, &restrictions).await?;
            hub.diff(stored, &Cluster::from(report), &member).await
        };
        let answer = tokio::time::timeout(MEMBER_TIMEOUT, asked).await;
        Ok(answer.context("it took too long")??)
    }
}

fn render(member: &str, Change { name, outcome }: &Change) -> Result<String> {
    let (what, before, after) = match outcome {
        Outcome::Created(object) => ("would be created".to_owned(), None, Some(object)),
        Outcome::Changed { before, after } => {
            ("would change".to_owned(), Some(before), Some(after))
        }
        Outcome::Deleted(object) => ("would be deleted".to_owned(), Some(object), None),
        Outcome::Left => (
            "would be left in place, and no longer managed".to_owned(),
            None,
            None,
        ),
        Outcome::Refused(fault) => (format!("would fail, {}: {fault}", fault.reason), None, None),
    };
    let yaml = |object: Option<&Value>| object.map_or(Ok(String::new()), serde_saphyr::to_string);
    let (before, after) = (yaml(before)?, yaml(after)?);
    let hunks = TextDiff::from_lines(&before, &after)
        .unified_diff()
        .to_string();
    let heading = format!("# {member}: {name} {what}");
    let lines = std::iter::once(heading.as_str()).chain(hunks.lines());
    Ok(lines.map(|line| printable(line) + "\n").collect())
}
