//! Starting a gate, and reading past whatever the account's login script prints before it.

use memchr::{memchr, memmem};
use russh::{ChannelMsg, ChannelReadHalf};

use crate::core::line::visible;
use crate::core::policy::Permit;
use crate::core::wire::link::{GREETING, OPEN, VERSION};

const MAX_NOISE: usize = 1 << 20;
/// How much of the server's complaint is shown when no gate answers.
const SHOWN_BYTES: usize = 600;
const SHOWN_LINES: usize = 6;

/// Which of a server's two gates a link leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    Account,
    Root,
}

impl Stage {
    pub fn of(permit: &Permit) -> Stage {
        if permit.needs_root() {
            Stage::Root
        } else {
            Stage::Account
        }
    }

    pub(super) fn command(self) -> String {
        match self {
            Stage::Account => format!("{OPEN} {VERSION}"),
            Stage::Root => format!("{OPEN} {VERSION} root"),
        }
    }
}

/// Returns the bytes that follow the greeting.
pub(super) async fn await_greeting(
    from: &mut ChannelReadHalf,
    stage: Stage,
) -> Result<Vec<u8>, String> {
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();

    while stdout.len() + stderr.len() < MAX_NOISE {
        // The greeting and its version may have started in an earlier piece.
        let search_from = stdout.len().saturating_sub(GREETING.len() + 16);

        match from.wait().await {
            Some(ChannelMsg::Data { data }) => stdout.extend_from_slice(&data),
            Some(ChannelMsg::ExtendedData { data, .. }) => stderr.extend_from_slice(&data),
            None | Some(ChannelMsg::Close) => break,
            Some(_) => {}
        }

        if let Some((version, rest)) = split_greeting(&stdout[search_from..]) {
            check_version(&String::from_utf8_lossy(version))?;
            return Ok(rest.to_vec());
        }
    }
    Err(no_gate(stage, &stderr))
}

fn split_greeting(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let after = &text[memmem::find(text, GREETING.as_bytes())? + GREETING.len()..];
    let end = memchr(b'\n', after)?;
    Some((&after[..end], &after[end + 1..]))
}

fn check_version(version: &str) -> Result<(), String> {
    let older = match version.parse::<u32>() {
        Ok(VERSION) => return Ok(()),
        Ok(theirs) if theirs > VERSION => "corvid-ssh on this machine",
        _ => "corvid-gate on the server, with `corvid-admin enrol`,",
    };

    Err(format!(
        "the gate speaks link protocol {} and this broker speaks {VERSION}: upgrade {older} to \
         the other's release",
        visible(version)
    ))
}

fn no_gate(stage: Stage, stderr: &[u8]) -> String {
    let mut message = String::from(match stage {
        Stage::Root => "the gate's root stage did not start, so nothing was run",
        Stage::Account => {
            "no gate answered, so nothing was run: the login key must be forced to corvid-gate \
             --role FILE"
        }
    });

    let said = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(SHOWN_BYTES)..]);
    let lines: Vec<_> = said.lines().collect();
    for line in &lines[lines.len().saturating_sub(SHOWN_LINES)..] {
        message += &format!("\n  server: {}", visible(line));
    }
    message
}
