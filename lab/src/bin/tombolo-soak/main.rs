//! The program behind `cargo xtask soak`.

#[cfg(target_os = "linux")]
mod soak;

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    let args: soak::Args = clap::Parser::parse();
    tombolo_lab::run_program(|lab| soak::run(lab, &args))
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the lab needs Linux")
}
