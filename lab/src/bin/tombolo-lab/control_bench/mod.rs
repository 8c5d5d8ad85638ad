//! Measures the control plane: how soon a change serves, and what changes and objects cost.
//!
//! Each sample is printed as a line, `contender measure value`, for `cargo xtask bench` to sum up.

mod api;
mod endpoints;
mod feed;
mod files;
mod gateway;
mod members;
mod objects;
mod routes;
mod traffic;

use anyhow::Result;
use tombolo_lab::{Tool, tools};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum)]
    subject: Subject,
    /// How many rounds to measure
    #[arg(long, default_value_t = 3)]
    rounds: u32,
    /// Leave Traefik out
    #[arg(long)]
    alone: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// Starting on 5,000 routes that have no status
    Start,
    /// Starting on 5,000 routes that have their status, and then adding more
    Changes,
    /// Changing one of 100 EndpointSlices, and one of 10,000
    Endpoints,
    /// One controller with 5,000 routes feeds 10 proxies, and then 200 more subscribers
    Feed,
    /// Starting with 5,000 routes in files, and with 50,000
    Files,
    /// Keeping objects on 100 members
    Members,
}

pub fn run(args: Args) -> Result<()> {
    let with_peer = !args.alone && matches!(args.subject, Subject::Start | Subject::Changes);
    // The lab has no network to install them from.
    tools::path(Tool::Taskset)?;
    if with_peer {
        tools::path(Tool::Traefik)?;
    }
    tombolo_lab::run_program(|lab| {
        traffic::start_backend()?;
        match args.subject {
            Subject::Start => routes::start(lab, args.rounds, with_peer),
            Subject::Changes => routes::changes(lab, args.rounds, with_peer),
            Subject::Endpoints => endpoints::run(lab, args.rounds),
            Subject::Feed => feed::run(lab, args.rounds),
            Subject::Files => files::run(lab, args.rounds),
            Subject::Members => members::run(lab, args.rounds),
        }
    })
}

fn record(contender: &str, measure: &str, value: f64) {
    println!("{contender} {measure} {value:.3}");
}

/// Records the median and the 99th percentile of some times, which are in seconds, in milliseconds.
fn record_latencies(contender: &str, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    for (measure, percent) in [("median-ms", 50), ("p99-ms", 99)] {
        record(
            contender,
            measure,
            times[(times.len() * percent).div_ceil(100) - 1] * 1e3,
        );
    }
}
