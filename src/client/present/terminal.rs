//! An answer as ssh would show it.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};

use super::status::{Present, status_after};
use crate::client::receive::{Ended, Receiver};
use crate::core::line::visible;
use crate::core::wire::Stream;
use crate::core::wire::agent::{HostInfo, HostResult};
use crate::os;

pub struct Terminal {
    stdout: io::Stdout,
    /// What was last written to stderr left a line unfinished.
    mid_line: bool,
    hosts: Vec<HostInfo>,
    results: Vec<HostResult>,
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
            return os::write_all(&self.stdout, bytes);
        }

        self.mid_line = !bytes.ends_with(b"\n");
        // Nobody listening to stderr is no reason to stop.
        let _ = os::write_all(io::stderr(), bytes);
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

impl Present for Terminal {
    fn finish(self, Ended { ending, .. }: Ended) -> u8 {
        let mut text = Vec::new();
        for host in &self.hosts {
            add_line(&mut text, host_line(host).as_bytes());
        }
        add_groups(&mut text, self.results);
        let written = os::write_all(&self.stdout, &text);

        let mut report = ending.report("corvid-ssh");
        if self.mid_line && !report.is_empty() {
            report.insert(0, '\n');
        }
        let _ = io::stderr().write_all(report.as_bytes());

        status_after(written, &ending)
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

    if host.plain {
        line += "  no gate";
    }
    if let Some(label) = &host.label {
        line += &format!("  \"{label}\"");
    }
    for tag in &host.tags {
        line += &format!("  tag:{tag}");
    }
    if let Some(time) = &host.last_reached {
        line += &format!("  reached {time}");
    }
    visible(&line).into_owned()
}

/// Hosts that gave the same result share one block, and the largest group comes first.
fn add_groups(text: &mut Vec<u8>, mut results: Vec<HostResult>) {
    results.sort_by(|a, b| a.host.cmp(&b.host));

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for result in &results {
        let ending = &result.ending;
        let state = format!("{}, exit {}", ending.outcome, ending.exit_code());
        let same = (state, &result.streams, ending.report("corvid-ssh"));
        groups.entry(same).or_default().push(visible(&result.host));
    }

    let mut groups = Vec::from_iter(groups);
    groups.sort_by(|(_, a), (_, b)| b.len().cmp(&a.len()).then(a.cmp(b)));

    for ((state, [stdout, stderr], report), hosts) in groups {
        let heading = format!("== {} ({state})", hosts.join(", "));
        add_line(text, heading.as_bytes());
        add_line(text, stdout);
        add_line(text, stderr);
        add_line(text, report.as_bytes());
    }
}

/// Adds `part`, and ends its last line if it has one that is not ended.
fn add_line(text: &mut Vec<u8>, part: &[u8]) {
    text.extend_from_slice(part);
    if !part.is_empty() && !part.ends_with(b"\n") {
        text.push(b'\n');
    }
}
