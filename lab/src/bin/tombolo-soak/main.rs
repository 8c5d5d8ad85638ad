//! The program behind `cargo xtask soak` and `cargo xtask upgrade`.

mod chart_upgrade;
mod soak;

#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Keep load on a fleet while objects churn and faults strike
    Soak(soak::Args),
    /// Keep load on two peers while faults strike them
    SoakPeers(soak::Args),
    /// Upgrade a fleet under load
    Upgrade(soak::upgrade::Args),
    /// Upgrade a Helm release under load
    UpgradeChart(chart_upgrade::Args),
}

fn main() -> anyhow::Result<()> {
    let task: Task = clap::Parser::parse();
    tombolo_lab::run_program(|lab| match &task {
        Task::Soak(args) => soak::run(lab, args),
        Task::SoakPeers(args) => soak::peers::run(lab, args),
        Task::Upgrade(args) => soak::upgrade::run(lab, args),
        Task::UpgradeChart(args) => chart_upgrade::run(lab, args),
    })
}
