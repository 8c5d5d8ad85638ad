//! `tombolo explain`: why a request goes where it goes.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use serde::Serialize;
use tombolo_inspect::Health;
use tombolo_inspect::explain::{Question, Step, trace};

use crate::output::{OutputFlag, paint};
use crate::printable;
use crate::source::{Loaded, SourceFlags};

mod member;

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

    #[command(flatten)]
    output: OutputFlag,

    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    members: crate::run::MemberFlags,
}

/// The chain in one cluster.
#[derive(Serialize)]
struct Answer {
    /// Unset for the cluster or the files that were asked.
    member: Option<String>,
    steps: Vec<Step>,
    #[serde(skip)]
    has_route: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let question = Question::new(
        &args.url,
        &args.method,
        args.header.iter().map(String::as_str),
    )?;
    let loaded = Loaded::open(&args.source).await?;
    let mut answers = Vec::new();
    if let Some(hub) = loaded.client() {
        let members = tombolo_fleet::member::list(hub, None)
            .await
            .map_err(|error| anyhow!(tombolo_cluster::describe(&error)))?;
        let config = loaded.translator.config();
        answers = join_all(
            members
                .iter()
                .map(|report| member::ask(hub, report, &args, config, &question)),
        )
        .await;
        member::excuse_bystanders(&mut answers, &question.host);
    }
    // A hub often serves nothing itself.
    if answers.is_empty() || !loaded.translator.model().gateways.is_empty() {
        answers.insert(
            0,
            Answer {
                member: None,
                steps: chain(&loaded, &question),
                has_route: true,
            },
        );
    }
    args.output.format.print(&answers, || {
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

fn chain(loaded: &Loaded, question: &Question) -> Vec<Step> {
    let translation = loaded.translator.snapshot();
    let mut steps = trace(&translation, &|_| Vec::new(), question);
    if loaded.client().is_some() {
        tombolo_inspect::reach::mark_dead_end(&translation, &mut steps);
    }
    steps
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
                paint(step.health, mark),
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
