//! `tombolo status`: what is served and what is wrong, as tables.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tombolo_api::Str;
use tombolo_fleet::member;
use tombolo_inspect::overview::{Overview, Row};

use crate::output::{Format, OutputFlag, paint};
use crate::printable;
use crate::source::{Loaded, SourceFlags};

/// With `--watch`, how often members are listed when nothing else changes, and the shortest time
/// between two prints.
const REFRESH: Duration = Duration::from_secs(5);
const SETTLE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo status -A
  tombolo status -n shop --watch
  tombolo status --files manifests/ -o json")]
pub struct Args {
    /// Show this namespace [default: the context's; all with files]
    #[arg(long, short, env = "TOMBOLO_NAMESPACE", value_name = "NAME")]
    namespace: Option<Str>,

    /// Show every namespace
    #[arg(long, short = 'A', env = "TOMBOLO_ALL_NAMESPACES")]
    all_namespaces: bool,

    #[command(flatten)]
    output: OutputFlag,

    /// Print again whenever something changes
    #[arg(long, short, env = "TOMBOLO_WATCH")]
    watch: bool,

    #[command(flatten)]
    source: SourceFlags,
}

pub async fn run(args: Args) -> Result<()> {
    let mut loaded = Loaded::open(&args.source).await?;
    let context = loaded
        .client()
        .map(|client| Str::from(client.default_namespace()));
    let namespace = if args.all_namespaces {
        None
    } else {
        args.namespace.clone().or(context)
    };
    let mut shown = None;
    loop {
        let members = match loaded.client() {
            Some(hub) => member::list(hub, namespace.as_deref())
                .await
                .map_err(|error| anyhow!(tombolo_cluster::describe(&error)))?,
            None => Vec::new(),
        };
        let mut overview = Overview::new(&loaded.translator.snapshot(), &|_| Vec::new(), &members);
        for (_, rows) in overview.sections() {
            rows.retain(|row| {
                row.namespace.is_empty()
                    || namespace.as_ref().is_none_or(|only| row.namespace == *only)
            });
        }
        if shown.as_ref() != Some(&overview) {
            if args.watch && args.output.format == Format::Text && std::io::stdout().is_terminal() {
                crate::print("\x1b[H\x1b[2J")?;
            } else if shown.is_some() {
                crate::print(if args.output.format == Format::Yaml {
                    "---\n"
                } else {
                    "\n"
                })?;
            }
            let text = tables(&mut overview, namespace.as_deref());
            args.output.format.print(&overview, || text)?;
            shown = Some(overview);
        }
        if !args.watch {
            return Ok(());
        }
        tokio::time::sleep(SETTLE).await;
        tokio::time::timeout(REFRESH, loaded.advance()).await.ok();
    }
}

fn tables(overview: &mut Overview, namespace: Option<&str>) -> String {
    let headings = ["RECORDS", "ADDRESSES", "HOSTS", "READY", "SOURCE", ""];
    let sections = overview
        .sections()
        .into_iter()
        .zip(headings)
        .filter(|((_, rows), _)| !rows.is_empty());
    let tables: Vec<_> = sections
        .map(|((_, rows), heading)| table(rows, heading, namespace.is_none()))
        .collect();
    match namespace {
        _ if !tables.is_empty() => tables.join("\n"),
        Some(namespace) => format!("Nothing of tombolo's in the namespace {namespace}; try -A.\n"),
        None => "Nothing of tombolo's; check --controller-name and --ingress-class.\n".to_owned(),
    }
}

fn table(rows: &[Row], heading: &str, shows_namespace: bool) -> String {
    const HEALTH: usize = 3;
    let cells = |row: &Row| {
        let name = if row.kind == "Name" {
            row.name.clone()
        } else {
            format!("{}/{}", row.kind.to_lowercase(), row.name)
        };
        let more = if row.problems.len() > 1 {
            format!(" (and {} more)", row.problems.len() - 1)
        } else {
            String::new()
        };
        let problem = row.problems.first().cloned().unwrap_or_default() + &more;
        [
            row.namespace.to_string(),
            name,
            row.detail.clone(),
            format!("{:?}", row.health),
            problem,
        ]
        .map(|cell| printable(&cell))
    };
    let body: Vec<_> = rows.iter().map(cells).collect();
    let header = ["NAMESPACE", "NAME", heading, "HEALTH", "PROBLEM"].map(str::to_owned);
    let is_used = |column: &usize| {
        (*column != 0 || shows_namespace) && body.iter().any(|cells| !cells[*column].is_empty())
    };
    let width = |column: usize| {
        body.iter()
            .chain([&header])
            .map(|cells| cells[column].chars().count())
            .max()
            .unwrap_or(0)
            + 3
    };
    let columns: Vec<_> = (0..header.len())
        .filter(is_used)
        .map(|column| (column, width(column)))
        .collect();
    let line = |cells: &[String; 5], row: Option<&Row>| {
        let cell = |&(column, width): &(usize, usize)| {
            let text = match row {
                Some(row) if column == HEALTH => paint(row.health, &cells[column]),
                _ => cells[column].clone(),
            };
            text + &" ".repeat(width - cells[column].chars().count())
        };
        columns
            .iter()
            .map(cell)
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    line(&header, None)
        + &body
            .iter()
            .zip(rows)
            .map(|(cells, row)| line(cells, Some(row)))
            .collect::<String>()
}
