//! Showing an answer: as ssh would, or as one JSON object.

use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};

use serde_json::{Value, json};

use super::broker::Receiver;
use crate::core::line::visible;
use crate::core::wire::agent::{HostInfo, HostResult};
use crate::core::wire::{CallId, Ending, Outcome, Stream};

pub trait Present: Receiver + Sized {
    /// Shows how it ended, and returns the exit status.
    fn finish(self, id: Option<CallId>, ending: &Ending) -> u8;
}

pub struct Terminal {
    stdout: io::Stdout,
    /// What was last written to stderr left a line unfinished.
    mid_line: bool,
    hosts: Vec<HostInfo>,
    results: Vec<HostResult>,
}

#[derive(Default)]
pub struct Json {
    streams: [Vec<u8>; 2],
    hosts: Vec<HostInfo>,
    has_results: bool,
    /// Why a result could not be written.
    lost: Option<io::Error>,
}

impl Default for Terminal {
    fn default() -> Self {
        Terminal {
            stdout: io::stdout(),
            mid_line: false,
            hosts: Vec::new(),
            results: Vec::new(),
        }
    }
}

impl Receiver for Terminal {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if stream == Stream::Stdout {
            return crate::os::write_all(&self.stdout, bytes);
        }
        self.mid_line = !bytes.ends_with(b"\n");
        // Nobody listening to stderr is no reason to stop.
        let _ = crate::os::write_all(io::stderr(), bytes);
        Ok(())
    }

    fn host(&mut self, host: HostInfo) {
        self.hosts.push(host);
    }

    fn result(&mut self, result: HostResult) {
        self.results.push(result);
    }

    fn progress(&mut self, message: &str) {
        if io::stderr().is_terminal() {
            let _ = writeln!(io::stderr(), "corvid-ssh: {message}");
        }
    }

    fn audience(&self) -> Option<BorrowedFd<'_>> {
        Some(self.stdout.as_fd())
    }
}

pub fn host_line(host: &HostInfo) -> String {
    let HostInfo {
        name,
        user,
        address,
        port,
        role,
        safety,
        ..
    } = host;
    let mut line = format!("{name}  {user}@{address}:{port}  role {role}  {safety}");
    line += if host.plain { "  no gate" } else { "" };
    host.label
        .iter()
        .for_each(|label| line += &format!("  \"{label}\""));
    host.tags
        .iter()
        .for_each(|tag| line += &format!("  tag:{tag}"));
    host.last_reached
        .iter()
        .for_each(|time| line += &format!("  reached {time}"));
    visible(&line).into_owned()
}

impl Present for Terminal {
    fn finish(self, _: Option<CallId>, ending: &Ending) -> u8 {
        let hosts: String = self
            .hosts
            .iter()
            .map(|host| host_line(host) + "\n")
            .collect();
        let written = crate::os::write_all(
            &self.stdout,
            &[hosts.into(), super::fleet::grouped(self.results)].concat(),
        );
        let report = ending.report("corvid-ssh");
        let _ = write!(
            io::stderr(),
            "{}{report}",
            if self.mid_line && !report.is_empty() {
                "\n"
            } else {
                ""
            }
        );
        status_after(written, ending)
    }
}

impl Receiver for Json {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.streams[stream as usize].write_all(bytes)
    }

    fn host(&mut self, host: HostInfo) {
        self.hosts.push(host);
    }

    fn result(&mut self, result: HostResult) {
        self.has_results = true;
        if let Err(error) = crate::os::write_all(
            io::stdout(),
            format!("{}\n", Json::of_host(result)).as_bytes(),
        ) {
            self.lost = Some(error);
        }
    }
}

impl Json {
    pub fn of_host(
        HostResult {
            host,
            id,
            ending,
            streams,
        }: HostResult,
    ) -> Value {
        let mut value = Json {
            streams: streams.map(|bytes| bytes.into_vec()),
            ..Json::default()
        }
        .value(Some(id), &ending);
        value["host"] = host.into();
        value
    }

    /// Bytes that are not UTF-8 show as U+FFFD in the text, and the exact stream is added as `stdout_base64`.
    pub fn value(self, id: Option<CallId>, ending: &Ending) -> Value {
        let mut value = json!({
            "id": id,
            "outcome": ending.outcome,
            "exit": ending.exit_code(),
            "message": ending.message,
            "notices": ending.notices,
            "confinement": ending.confinement,
        });
        for (name, bytes) in ["stdout", "stderr"].into_iter().zip(&self.streams) {
            value[name] = String::from_utf8_lossy(bytes).into();
            if str::from_utf8(bytes).is_err() {
                value[format!("{name}_base64")] = data_encoding::BASE64.encode(bytes).into();
            }
        }
        if !self.hosts.is_empty() || (id.is_none() && ending.outcome == Outcome::Done) {
            value["hosts"] = json!(self.hosts);
        }
        value
    }
}

impl Present for Json {
    fn finish(self, id: Option<CallId>, ending: &Ending) -> u8 {
        if self.has_results && ending.outcome == Outcome::Done {
            return status_after(self.lost.map_or(Ok(()), Err), ending);
        }
        let line = self.value(id, ending).to_string() + "\n";
        status_after(crate::os::write_all(io::stdout(), line.as_bytes()), ending)
    }
}

/// An answer that could not be written is a failure, whatever became of the call.
fn status_after(written: io::Result<()>, ending: &Ending) -> u8 {
    let Err(error) = written else {
        return ending.exit_code();
    };
    let _ = writeln!(
        io::stderr(),
        "corvid-ssh: cannot write the output here: {error}; the call itself ended ({})",
        ending.outcome
    );
    255
}
