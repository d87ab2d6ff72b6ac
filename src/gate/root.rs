//! Reaching the root stage: this same program, run through one fixed sudoers line.
//!
//! The root stage is a link of its own with its own challenge, so the account cannot replay or alter a call for it.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use super::call::Caller;
use super::record::Entry;
use super::{Gate, program};
use crate::core::line::quote_all;
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::link::{Call, FromGate, ToGate};
use crate::core::wire::{CHUNK, CallId, Ending};

/// Becomes the root stage, which then speaks to the broker directly. Returns only if it cannot.
pub fn hand_over(gate: &Gate) -> Ending {
    match sudo(gate) {
        Ok(mut command) => Ending::not_started(format!("cannot run sudo: {}", command.exec())),
        Err(ending) => ending,
    }
}

/// Runs a one-shot call in the root stage, for a role that allows unsigned writes.
pub fn relay(gate: &Gate, call: Call, caller: &dyn Caller) -> Ending {
    let relay = |mut command: Command| {
        let mut stage = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (mut to, from) = stage
            .stdin
            .take()
            .zip(stage.stdout.take())
            .ok_or(io::ErrorKind::BrokenPipe)?;
        let mut from = BufReader::new(from);
        from.skip_until(b'\n')?;
        let id = call.id;
        frame::write(&mut to, &ToGate::Call(call))?;
        // A pipe gives all the back-pressure that one call needs.
        frame::write(&mut to, &ToGate::Credit(id, u64::MAX))?;
        let (credits, granted) = std::sync::mpsc::channel();
        thread::spawn(move || {
            let mut buffer = vec![0; CHUNK];
            let mut room = crate::core::wire::link::WINDOW;
            while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
                while room < count as u64 {
                    room += granted.recv().map_err(io::Error::other)?;
                }
                room -= count as u64;
                frame::write(&mut to, &ToGate::Input(id, buffer[..count].to_vec().into()))?;
            }
            frame::write(&mut to, &ToGate::InputEnd(id))?;
            granted.iter().count();
            io::Result::Ok(())
        });
        loop {
            match frame::read(&mut from, MAX_FRAME)?.ok_or(io::ErrorKind::UnexpectedEof)? {
                FromGate::Output(_, stream, bytes) => drop(caller.output(stream, &bytes)),
                FromGate::Credit(_, bytes) => drop(credits.send(bytes)),
                FromGate::End(_, ending) => return io::Result::Ok(ending),
                FromGate::Hello(_) | FromGate::Role(_) => {}
            }
        }
    };
    let failed = |error| {
        Ending::new(
            crate::core::wire::Outcome::Unknown,
            format!("the root stage did not answer: {error}"),
        )
    };
    sudo(gate).map_or_else(
        |ending| ending,
        |command| relay(command).unwrap_or_else(failed),
    )
}

fn sudo(gate: &Gate) -> Result<Command, Ending> {
    let options = &gate.options;
    let own = env::current_exe().map_err(Ending::not_started)?;
    let mut words = vec![
        own.display().to_string(),
        "--role".into(),
        options.role.display().to_string(),
    ];
    words.extend(
        options
            .signers
            .iter()
            .flat_map(|path| ["--signers".into(), path.display().to_string()]),
    );
    words.extend(
        options
            .landlock_abi
            .iter()
            .flat_map(|abi| ["--landlock-abi".into(), abi.to_string()]),
    );
    words.extend(["--root-for".into(), gate.account.name.clone()]);
    let mut entry = Entry::new(gate, "sudo", "link", CallId::random());
    entry.argv = vec![words.clone()];
    gate.record
        .write(&mut entry, false)
        .map_err(Ending::not_started)?;
    let sudo = program::find("sudo").map_err(Ending::not_started)?;
    let sudo = sudo.ok_or_else(|| Ending::not_started("sudo is not installed on the server"))?;
    if env::var("SSH_ORIGINAL_COMMAND")
        .is_ok_and(|command| command.starts_with(crate::core::wire::link::OPEN))
    {
        // The broker shows this only if the link fails to open.
        eprintln!(
            "corvid-gate: sudoers needs: {} ALL=(root) NOPASSWD: {}",
            gate.account.name,
            quote_all(&words)
        );
    }
    let mut command = Command::new(sudo.path);
    command
        .args(["-n", "--"])
        .args(words)
        .env_clear()
        .envs(env::var_os("SSH_CONNECTION").map(|value| ("SSH_CONNECTION", value)));
    Ok(command)
}

/// The connection that sudo's caller says it serves. It is used for the log and for nothing else.
pub fn claimed_connection() -> Option<String> {
    let environment = fs::read(format!(
        "/proc/{}/environ",
        std::os::unix::process::parent_id()
    ))
    .ok()?;
    let value = environment
        .split(|&byte| byte == 0)
        .find_map(|pair| pair.strip_prefix(b"SSH_CONNECTION="))?;
    String::from_utf8(value.to_vec())
        .ok()
        .filter(|value| value.len() < 128)
}
