//! The `tombolo` that is shipped and benchmarked: the `dist` profile, optimised and laid out by a record of
//! which of its branches run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tombolo_tools::{self as tools, target_dir};

use super::training;

/// The instrumented program only has to run, so it is linked the quickest way.
const QUICK_LINK: [&str; 3] = ["-Copt-level=0", "-Ccodegen-units=16", "-Clto=thin"];

/// Returns the program.
pub fn build() -> Result<PathBuf> {
    let profdata = llvm_profdata()?;
    let folder = target_dir().join("guided");
    let scratch = folder.join("training");
    let profile = folder.join("tombolo.profdata");
    let order = folder.join("functions.txt");

    let instrumented = compile(&folder, "-Cprofile-generate", &QUICK_LINK)?;
    if scratch.exists() {
        fs::remove_dir_all(&scratch)?;
    }
    fs::create_dir_all(&scratch)?;
    let records = training::run(&instrumented, &scratch)?;
    // A function that never ran is left out, and so is optimised as usual. With counts of zero it would be made small.
    let mut merge = Command::new(&profdata);
    tools::run(
        merge
            .args(["merge", "--sparse"])
            .args(&records)
            .arg("-o")
            .arg(&profile),
    )?;
    // A function takes its place from the first record that has it, so what every gateway runs lies together.
    let mut functions = String::new();
    for record in &records {
        let mut show = Command::new(&profdata);
        functions += &tools::output(show.args(["show", "--covered"]).arg(record))?;
    }
    fs::write(&order, symbols(&functions))?;

    let guide = format!("-Cprofile-use={}", profile.display());
    let built = compile(&folder, &guide, &last_step(&order)?)?;
    let program = folder.join("tombolo");
    fs::rename(built, &program)?;
    Ok(program)
}

/// Every crate gets `flag`, and the program's own gets `last_flags` too.
fn compile(folder: &Path, flag: &str, last_flags: &[impl AsRef<str>]) -> Result<PathBuf> {
    // With a target named, build scripts and macros are spared the flag.
    let host = rustc_prints("host-tuple")?;
    // Cargo reads only one of the two variables.
    let inherited = env::var("RUSTFLAGS").unwrap_or_default();
    let flags: Vec<&str> = inherited.split_whitespace().chain([flag]).collect();
    tools::run(
        crate::cargo("rustc")
            .args("--locked --profile dist --package tombolo --bin tombolo".split(' '))
            .args(["--target", &host, "--"])
            .args(last_flags.iter().map(AsRef::as_ref))
            .env("CARGO_TARGET_DIR", folder)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")),
    )?;
    Ok(folder.join(host).join("dist/tombolo"))
}

/// A profile names a private function after its unit of code, and the linker does not.
fn symbols(functions: &str) -> String {
    functions
        .lines()
        .flat_map(|line| [line.rsplit(';').next().unwrap_or(line), "\n"])
        .collect()
}

/// Puts the code that ran side by side. The kernel maps a program in large pieces, so that scattered code
/// would keep nearly all of it resident.
fn last_step(order: &Path) -> Result<Vec<String>> {
    let linkers = rust_tools()?.join("gcc-ld");
    let mut flags = vec![
        // A function's branches that never ran are moved out of it, and those that ran seldom stay.
        "-Cllvm-args=-enable-split-machine-functions".to_owned(),
        "-Cllvm-args=-mfs-psi-cutoff=0".to_owned(),
        // Ordering takes LLD, which comes with Rust and is its default only on x86-64.
        "-Clink-arg=-fuse-ld=lld".to_owned(),
        format!("-Clink-arg=-B{}", linkers.display()),
        format!("-Clink-arg=-Wl,--symbol-ordering-file={}", order.display()),
        "-Clink-arg=-Wl,--no-warn-symbol-ordering,-z,keep-text-section-prefix".to_owned(),
        // After `QUICK_LINK`, the few lines of `main.rs` do not match their record.
        "-Cllvm-args=-no-pgo-warn-mismatch".to_owned(),
    ];
    if loads_packed_relocations()? {
        // Every start reads the table of relocations, which this makes a megabyte shorter.
        flags.push("-Clink-arg=-Wl,-z,pack-relative-relocs".to_owned());
    }
    Ok(flags)
}

/// Whether this system's C library does. A program need not run on an older one than built it.
fn loads_packed_relocations() -> Result<bool> {
    if !cfg!(target_env = "gnu") {
        return Ok(false);
    }
    let printed = tools::output(Command::new("getconf").arg("GNU_LIBC_VERSION"))?;
    let version: Vec<u32> = printed
        .split(|it: char| !it.is_ascii_digit())
        .filter_map(|number| number.parse().ok())
        .collect();
    Ok(version >= vec![2, 36])
}

fn rustc_prints(fact: &str) -> Result<String> {
    let printed = tools::output(Command::new("rustc").args(["--print", fact]))?;
    Ok(printed.trim().to_owned())
}

fn rust_tools() -> Result<PathBuf> {
    Ok(Path::new(&rustc_prints("target-libdir")?).with_file_name("bin"))
}

/// The one of the compiler's own LLVM, as no other reads its records.
fn llvm_profdata() -> Result<PathBuf> {
    let program = rust_tools()?.join("llvm-profdata");
    if !program.exists() {
        tools::run(Command::new("rustup").args(["component", "add", "llvm-tools"])).context(
            "cannot install llvm-profdata; `cargo build --profile dist` does without it",
        )?;
    }
    ensure!(program.exists(), "{} is missing", program.display());
    Ok(program)
}
