//! `tombolo explain`: why a request goes where it goes.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use kube::Client;
use serde::Serialize;
use tombolo_fleet::member::{self, Restrictions};

use super::snapshot::{Snapshot, SourceFlags};
use super::{Format, Health};
use crate::printable;

mod backends;
mod trace;

pub use trace::trace;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo explain https://shop.example.com/cart
  tombolo explain http://shop.xcc.test:8080/ -X POST -H 'X-User: ada' --files manifests/

Exit status: 0 the request is served, 1 the chain breaks.")]
pub struct Args {
    url: String,

    /// The request's method
    #[arg(long, short = 'X', env = "TOMBOLO_METHOD", default_value = "GET")]
    method: String,

    /// A request header, as `Name: value` (repeatable)
    #[arg(long, short = 'H', env = "TOMBOLO_HEADER", value_name = "HEADER")]
    header: Vec<String>,

    /// What to print
    #[arg(
        long,
        short,
        env = "TOMBOLO_OUTPUT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    output: Format,

    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    members: crate::run::MemberFlags,
}

/// A request as a client would send it.
pub struct Question {
    /// What the client looks up and connects to.
    name: String,
    port: u16,
    is_tls: bool,
    /// From the `Host` header, if there is one.
    host: String,
    path: String,
    query: String,
    method: Method,
    headers: HeaderMap,
}

/// One link of the chain.
#[derive(Serialize)]
pub struct Step {
    pub stage: &'static str,
    pub health: Health,
    pub text: String,
    /// Rivals, endpoints, and where the chain breaks, its causes and fixes.
    pub notes: Vec<String>,
}

/// The chain in one cluster.
#[derive(Serialize)]
struct Answer {
    /// Unset for the cluster or the files that were asked.
    member: Option<String>,
    steps: Vec<Step>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let question = Question::new(
        &args.url,
        &args.method,
        args.header.iter().map(String::as_str),
    )?;
    let snapshot = Snapshot::open(&args.source).await?;
    let mut answers = Vec::new();
    if let Some(hub) = snapshot.client() {
        let members = member::list(hub, None)
            .await
            .map_err(|error| anyhow!(tombolo_cluster::describe(&error)))?;
        let restrictions = args.members.restrictions();
        answers = join_all(
            members
                .iter()
                .map(|report| ask_member(hub, report, &restrictions, &args.source, &question)),
        )
        .await;
    }
    // A hub often serves nothing itself.
    if answers.is_empty() || !snapshot.translator.model().gateways.is_empty() {
        answers.insert(
            0,
            Answer {
                member: None,
                steps: trace(&snapshot.translator, &|_| Vec::new(), &question),
            },
        );
    }
    args.output.print(&answers, || {
        answers
            .iter()
            .map(Answer::render)
            .collect::<Vec<_>>()
            .join("\n")
    })?;
    let is_broken = answers
        .iter()
        .flat_map(|answer| &answer.steps)
        .any(|step| step.health == Health::Broken);
    Ok(ExitCode::from(u8::from(is_broken)))
}

async fn ask_member(
    hub: &Client,
    report: &member::Report,
    restrictions: &Restrictions,
    flags: &SourceFlags,
    question: &Question,
) -> Answer {
    let name = format!("{}/{}", report.namespace, report.name);
    let traced = async {
        if let Some(ready) = report
            .conditions
            .first()
            .filter(|ready| ready.status != "True")
        {
            return Err(anyhow!("{}: {}", ready.reason, ready.message));
        }
        let client = member::connect(hub, &report.namespace, &report.name, restrictions)
            .await
            .map_err(|problem| anyhow!("{problem}"))?;
        let snapshot = Snapshot::of_cluster(
            Snapshot::cluster_config(&client, &flags.translation)?,
            client,
        )
        .await?;
        Ok(trace(&snapshot.translator, &|_| Vec::new(), question))
    };
    let steps = traced.await.unwrap_or_else(|error| {
        let fix = format!(
            "check the member's API server, and the credentials of its {}",
            report.source
        );
        vec![
            Step::new(
                "member",
                Health::Broken,
                format!("the hub cannot read {name}"),
            )
            .note(format!("{error:#}"))
            .note(fix),
        ]
    });
    Answer {
        member: Some(name),
        steps,
    }
}

impl Question {
    /// A URL with no scheme means HTTP.
    pub fn new<'a>(
        url: &str,
        method: &str,
        headers: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let full = if url.contains("://") {
            url.to_owned()
        } else {
            format!("http://{url}")
        };
        let uri: Uri = full
            .parse()
            .ok()
            .with_context(|| format!("{url:?} is not a URL"))?;
        let scheme = uri
            .scheme_str()
            .filter(|scheme| ["http", "https"].contains(scheme));
        let is_tls = scheme.context("only http and https URLs can be explained")? == "https";
        let mut map = HeaderMap::new();
        for header in headers {
            let parsed = header.split_once(':').and_then(|(name, value)| {
                Some((
                    HeaderName::try_from(name.trim()).ok()?,
                    HeaderValue::try_from(value.trim()).ok()?,
                ))
            });
            let (name, value) = parsed
                .with_context(|| format!("{header:?} is not a header of the form `Name: value`"))?;
            map.append(name, value);
        }
        let bare = |host: &str| {
            host.trim_matches(['[', ']'])
                .trim_end_matches('.')
                .to_ascii_lowercase()
        };
        let name = bare(uri.host().context("the URL has no host")?);
        let host = map
            .get(http::header::HOST)
            .and_then(|host| http::uri::Authority::try_from(host.as_bytes()).ok());
        Ok(Self {
            host: host.map_or_else(|| name.clone(), |host| bare(host.host())),
            name,
            port: uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 }),
            is_tls,
            path: uri.path().to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
            method: method
                .to_ascii_uppercase()
                .parse()
                .ok()
                .with_context(|| format!("{method:?} is not a method"))?,
            headers: map,
        })
    }
}

impl Step {
    fn new(stage: &'static str, health: Health, text: impl Into<String>) -> Self {
        Self {
            stage,
            health,
            text: text.into(),
            notes: Vec::new(),
        }
    }

    fn note(self, note: impl Into<String>) -> Self {
        self.notes([note.into()])
    }

    /// Keeps the first few, which callers make the most telling.
    fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        const SHOWN: usize = 10;
        let mut notes = notes.into_iter();
        self.notes.extend(notes.by_ref().take(SHOWN));
        self.notes.extend(
            Some(notes.count())
                .filter(|more| *more > 0)
                .map(|more| format!("and {more} more")),
        );
        self
    }
}

impl Answer {
    fn render(&self) -> String {
        let mut text = self
            .member
            .iter()
            .map(|member| format!("Member {member}\n"))
            .collect::<String>();
        for step in &self.steps {
            let mark = match step.health {
                Health::Ok => "ok  ",
                Health::Degraded => "note",
                Health::Broken => "FAIL",
            };
            text += &format!(
                "{} {:<9} {}\n",
                step.health.paint(mark),
                step.stage,
                printable(&step.text)
            );
            text.extend(
                step.notes
                    .iter()
                    .map(|note| format!("{:17}{}\n", "", printable(note))),
            );
        }
        text
    }
}
