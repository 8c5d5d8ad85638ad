//! Starts the current program again in namespaces of its own, and builds the lab there.
//!
//! The copy is the first process of a PID namespace, so the kernel kills all the others when it
//! ends. It is killed in turn when its parent dies.

use std::env;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio, exit};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tombolo_tools::{self as tools, Tool};

use crate::Lab;

/// Set in the copy.
const INSIDE: &str = "TOMBOLO_LAB_INSIDE";
/// How the copy of a test says that it passed. Zero would not do, as it also means that no test
/// matched.
const PASSED: i32 = 42;
const TEST_TIMEOUT: Duration = Duration::from_secs(600);
/// Tests run side by side and fill the cores, where Go's idle threads and collections only take
/// time from the others.
const THRIFTY_GO: [(&str, &str); 2] = [("GOMAXPROCS", "1"), ("GOGC", "400")];

const NAMESPACES_FORBIDDEN: &str =
    "the lab needs user namespaces, and this system forbids them. To allow them:
  Ubuntu:         sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  other systems:  sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1
  in a container: start it with --privileged";

/// Runs the body of a `#[test]` function in a lab of its own, and panics if it fails.
///
/// Call it once, on the test's own thread. Whatever the function does before the call is done
/// twice: first outside the lab, where tools can be installed, and then inside.
pub fn run(test: impl FnOnce(&Lab) -> Result<()>) {
    if !is_inside() {
        return relaunch_test().unwrap_or_else(|error| panic!("{error:#}"));
    }
    let passed = within_lab(|lab| {
        let logs = lab.logs();
        thread::spawn(move || {
            thread::sleep(TEST_TIMEOUT);
            logs.print_tails();
            eprintln!("Error: the test did not end within {TEST_TIMEOUT:?}");
            exit(1);
        });
        test(lab)
    });
    exit(if passed { PASSED } else { 1 })
}

/// Runs the rest of a program in a lab, as [`run`] does for a test. It returns only if the lab
/// cannot be entered.
pub fn run_program(main: impl FnOnce(&Lab) -> Result<()>) -> Result<()> {
    if is_inside() {
        exit(if within_lab(main) { 0 } else { 1 });
    }
    // The program inside ignores Ctrl-C, as the first process of a namespace does, and `unshare`
    // waits for it. So this process stays, to be interrupted and take the others with it.
    let mut command = isolated_copy()?;
    exit(
        command
            .args(env::args_os().skip(1))
            .status()?
            .code()
            .unwrap_or(1),
    )
}

/// Tells whether this process is the copy that runs in a lab.
pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

fn within_lab(body: impl FnOnce(&Lab) -> Result<()>) -> bool {
    let result = Lab::new().and_then(|lab| {
        let result = catch_unwind(AssertUnwindSafe(|| body(&lab)))
            .unwrap_or_else(|_| Err(anyhow!("panicked")));
        if result.is_err() {
            lab.logs().print_tails();
        }
        // The kernel cleans up sooner than the runtime would.
        std::mem::forget(lab);
        result
    });
    result
        .inspect_err(|error| eprintln!("Error: {error:#}"))
        .is_ok()
}

fn relaunch_test() -> Result<()> {
    let current = thread::current();
    let name = current
        .name()
        .context("call tombolo_lab::run on the test's own thread")?;
    let (reader, writer) = io::pipe()?;
    let mut child = isolated_copy()?
        .args([name, "--exact", "--nocapture", "--quiet"])
        .envs(THRIFTY_GO)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    // Printing it again lets the test harness capture the output.
    for line in BufReader::new(reader).split(b'\n') {
        println!("{}", String::from_utf8_lossy(&line?));
    }
    ensure!(
        child.wait()?.code() == Some(PASSED),
        "the test failed in its lab; see the output above"
    );
    Ok(())
}

/// Installs what any lab may need, and returns the command that starts this program in new
/// namespaces.
fn isolated_copy() -> Result<Command> {
    const NAMESPACES: [&str; 8] = [
        "--user",
        "--map-root-user",
        "--net",
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ];
    let unshare = tools::path(Tool::Unshare)?;
    tools::output(Command::new(&unshare).args(NAMESPACES).arg("true"))
        .context(NAMESPACES_FORBIDDEN)?;
    for tool in [
        Tool::Etcd,
        Tool::KubeApiserver,
        Tool::CoreDns,
        Tool::Curl,
        Tool::EchoBasic,
        Tool::Helm,
    ] {
        tools::path(tool)?;
    }
    tools::gateway_api_crds()?;

    let mut command = Command::new(tools::path(Tool::Setpriv)?);
    command
        .args(["--pdeathsig", "KILL"])
        .arg(unshare)
        .args(NAMESPACES)
        .arg(env::current_exe()?);
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        let is_our_flag = upper.starts_with("TOMBOLO_") && !upper.starts_with("TOMBOLO_LAB_");
        if is_our_flag || upper.starts_with("KUBE") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    // No program may pick up the user's own cluster or write to the user's cache.
    command
        .env("KUBECONFIG", "/run/lab/no-kubeconfig")
        .env("KUBECACHEDIR", "/run/lab/kube-cache")
        .env(INSIDE, "1");
    Ok(command)
}
