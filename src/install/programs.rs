//! Running the system's own programs.

use std::process::{Command, Stdio};

use crate::core::line::quote_all;
use crate::gate::program;

pub fn is_installed(name: &str) -> Result<bool, String> {
    Ok(program::find(name)?.is_some())
}

pub fn run(words: &[impl AsRef<str>]) -> Result<(), String> {
    output(words)?;
    Ok(())
}

/// What a system program prints, given that it succeeds. It is found as the gate finds programs,
/// and not by the invoker's `PATH`.
pub fn output(words: &[impl AsRef<str>]) -> Result<String, String> {
    let name = words[0].as_ref();
    let program =
        program::find(name)?.ok_or_else(|| format!("{name} is not installed: install it first"))?;

    let mut command = Command::new(program.path);
    command
        .args(words[1..].iter().map(AsRef::as_ref))
        .env("LC_ALL", "C")
        .stdin(Stdio::null());
    let ran = command
        .output()
        .map_err(|error| format!("cannot run {name}: {error}"))?;

    let stdout = String::from_utf8_lossy(&ran.stdout);
    if !ran.status.success() {
        let said = String::from_utf8_lossy(&ran.stderr) + stdout;
        return Err(format!("`{}` failed: {}", quote_all(words), said.trim()));
    }
    Ok(stdout.into())
}
