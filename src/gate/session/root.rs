//! Reaching the root stage: this same program, run through one fixed sudoers line.
//!
//! The root stage is a link of its own with its own challenge, so the account cannot replay a
//! call to it, or change what one runs. It can still hold a call back or cut it short, since a
//! cancellation and a shorter timeout need no signature.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{env, thread};

use crate::core::line::quote_all;
use crate::core::wire::frame::{self, MAX_FRAME};
use crate::core::wire::link::{Call, FromGate, OPEN, ToGate, WINDOW};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome};
use crate::gate::caller::Caller;
use crate::gate::exec::program;
use crate::gate::owners::Gate;
use crate::gate::state::{Durability, Event, Mode};

/// Becomes the root stage, which then speaks to the broker directly. Returns only if it cannot.
pub fn hand_over(gate: &Gate) -> Ending {
    match sudo(gate) {
        Ok(mut command) => Ending::not_started(format!("cannot run sudo: {}", command.exec())),
        Err(ending) => ending,
    }
}

/// Runs a one-shot call in the root stage, for a role that allows unsigned writes.
pub fn relay(gate: &Gate, call: Call, caller: &dyn Caller) -> Ending {
    let command = match sudo(gate) {
        Ok(command) => command,
        Err(ending) => return ending,
    };

    exchange(command, call, caller).unwrap_or_else(|error| {
        Ending::new(
            Outcome::Unknown,
            format!("the root stage did not answer: {error}"),
        )
    })
}

/// Takes the broker's part in a link, for one call.
fn exchange(mut command: Command, call: Call, caller: &dyn Caller) -> io::Result<Ending> {
    let mut stage = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut to = stage.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut from = BufReader::new(stage.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
    from.skip_until(b'\n')?;

    let id = call.id;
    frame::write(&mut to, &ToGate::Call(call))?;
    // A pipe gives all the back-pressure that one call needs.
    frame::write(&mut to, &ToGate::Credit(id, u64::MAX))?;

    let (grant, granted) = mpsc::channel();
    thread::spawn(move || forward_input(id, to, &granted));

    loop {
        match frame::read(&mut from, MAX_FRAME)?.ok_or(io::ErrorKind::UnexpectedEof)? {
            FromGate::Output(_, stream, bytes) => {
                let _ = caller.output(stream, &bytes);
            }
            FromGate::Credit(_, bytes) => {
                let _ = grant.send(bytes);
            }
            FromGate::End(_, ending) => return Ok(ending),
            FromGate::Hello(_) | FromGate::Role(_) => {}
        }
    }
}

fn forward_input(id: CallId, mut to: ChildStdin, granted: &Receiver<u64>) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    let mut room = WINDOW;

    while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
        while room < count as u64 {
            room += granted.recv().map_err(io::Error::other)?;
        }
        room -= count as u64;
        frame::write(&mut to, &ToGate::Input(id, buffer[..count].to_vec().into()))?;
    }
    frame::write(&mut to, &ToGate::InputEnd(id))?;

    // Closing `to` would end the link, so it is held until the call has ended.
    while granted.recv().is_ok() {}
    Ok(())
}

/// The command that starts the root stage. That it was asked for is recorded first.
fn sudo(gate: &Gate) -> Result<Command, Ending> {
    let words = sudoers_words(gate).map_err(Ending::not_started)?;

    let mut entry = gate.log.entry(Event::Sudo, Mode::Link, CallId::random());
    entry.argv = vec![words.clone()];
    gate.log
        .write(&mut entry, Durability::JournalOrFile)
        .map_err(Ending::not_started)?;

    let Some(sudo) = program::find("sudo").map_err(Ending::not_started)? else {
        return Err(Ending::not_started("sudo is not installed on the server"));
    };

    // The broker shows this only if the link fails to open.
    if env::var("SSH_ORIGINAL_COMMAND").is_ok_and(|command| command.starts_with(OPEN)) {
        let account = &gate.accounts.login.name;
        let line = quote_all(&words);
        eprintln!("corvid-gate: sudoers needs: {account} ALL=(root) NOPASSWD: {line}");
    }

    let mut command = Command::new(sudo.path);
    command.args(["-n", "--"]).args(words).env_clear();
    if let Some(connection) = env::var_os("SSH_CONNECTION") {
        command.env("SSH_CONNECTION", connection);
    }
    Ok(command)
}

/// None of these comes from the caller, so sudoers can name them all and allow no others.
fn sudoers_words(gate: &Gate) -> io::Result<Vec<String>> {
    let options = &gate.options;

    let mut words = vec![env::current_exe()?.display().to_string()];
    words.extend(["--role".into(), options.role.display().to_string()]);
    if let Some(signers) = &options.signers {
        words.extend(["--signers".into(), signers.display().to_string()]);
    }
    if let Some(abi) = options.landlock_abi {
        words.extend(["--landlock-abi".into(), abi.to_string()]);
    }
    words.extend(["--root-for".into(), gate.accounts.login.name.clone()]);
    Ok(words)
}
