//! The program behind `cargo xtask soak` and `cargo xtask upgrade`.

#[cfg(target_os = "linux")]
mod soak;

#[cfg(target_os = "linux")]
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Keep load on a fleet while objects churn and faults strike
    Soak(soak::Args),
    /// Upgrade a fleet under load
    Upgrade(soak::upgrade::Args),
}

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    let task: Task = clap::Parser::parse();
    tombolo_lab::run_program(|lab| match &task {
        Task::Soak(args) => soak::run(lab, args),
        Task::Upgrade(args) => soak::upgrade::run(lab, args),
    })
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the lab needs Linux")
}
