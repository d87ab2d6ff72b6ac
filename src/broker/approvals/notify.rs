//! The operator's `notify` command. Nothing that it prints or returns is heeded.

use std::env;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::broker::audit::Recorder;
use crate::broker::vault::Applied;
use crate::core::wire::operator::Pending;
use crate::os;

const TIMEOUT: Duration = Duration::from_secs(30);
/// The broker's own environment may name the passphrase's file.
const PASSED_ON: &[&str] = &["HOME", "PATH"];

/// Starts it, with the waiting call on its standard input.
pub fn notify(applied: &Applied, recorder: &'static Recorder, view: &Pending) {
    let policy = applied.policy();
    let Some((program, arguments)) = policy.notify.split_first() else {
        return;
    };

    let mut command = Command::new(program);
    command.args(arguments).env_clear().kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    for name in PASSED_ON {
        if let Some(value) = env::var_os(name) {
            command.env(name, value);
        }
    }

    let json = os::log_line(&masked(applied, view.clone())) + "\n";
    let action = format!("notify {}", view.id);
    spawn_local(async move {
        let failure = match timeout(TIMEOUT, run(command, json)).await {
            Ok(Ok(status)) if status.success() => return,
            Ok(Ok(status)) => status.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it did not end in 30 s".into(),
        };
        let _ = recorder.action(nix::unistd::geteuid().as_raw(), &action, Some(&failure));
    });
}

async fn run(mut command: Command, json: String) -> std::io::Result<std::process::ExitStatus> {
    let mut child = command.spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A program may not care to read it.
        let _ = stdin.write_all(json.as_bytes()).await;
    }
    child.wait().await
}

/// The command may well pass it on to a chat service.
fn masked(applied: &Applied, mut view: Pending) -> Pending {
    view.line = applied.mask(&view.line);
    view.task = view.task.map(|task| applied.mask(&task));
    for text in view.argv.iter_mut().flatten().chain(&mut view.details) {
        *text = applied.mask(text);
    }
    view
}
