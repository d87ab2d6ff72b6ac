//! Entries for journald, or for syslog where there is no journal.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::OnceLock;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::core::line::visible;

const JOURNAL: &str = "/run/systemd/journal/socket";
const SYSLOG: &str = "/dev/log";
/// Syslog daemons cut near 8 KB, so a longer entry is sent in numbered parts.
const PART: usize = 6000;

/// Sends `line`, which is `entry`'s `log_line`. In the journal each of the entry's keys is also a
/// `CORVID_` field.
pub fn system_log(program: &str, entry: &impl Serialize, line: &str) -> io::Result<()> {
    let entry = serde_json::to_value(entry)?;
    if send(&journal_fields(program, &entry, line), JOURNAL).is_ok() {
        return Ok(());
    }
    send_to_syslog(program, entry["id"].as_str().unwrap_or_default(), line)
}

fn journal_fields(program: &str, entry: &Value, line: &str) -> String {
    let mut fields =
        format!("SYSLOG_IDENTIFIER={program}\nSYSLOG_FACILITY=4\nPRIORITY=6\nMESSAGE={line}\n");
    let Value::Object(entry) = entry else {
        return fields;
    };

    for (key, value) in entry {
        let text = match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        // A newline in what a caller typed would start a field of the caller's choosing.
        fields += &format!("CORVID_{}={}\n", key.to_ascii_uppercase(), visible(&text));
    }
    fields
}

fn send_to_syslog(program: &str, id: &str, line: &str) -> io::Result<()> {
    // Facility auth, level info. The daemon adds the time.
    let header = format!("<38>{program}[{}]:", std::process::id());
    if line.len() <= PART {
        return send(&format!("{header} {line}"), SYSLOG);
    }

    let id = visible(id);
    let mut rest = line;
    let mut number = 0;
    while !rest.is_empty() {
        let mut end = PART.min(rest.len());
        while !rest.is_char_boundary(end) {
            end -= 1;
        }
        let part = &rest[..end];
        rest = &rest[end..];

        number += 1;
        let last = if rest.is_empty() { " last" } else { "" };
        send(
            &format!("{header} {id} part {number}{last}: {part}"),
            SYSLOG,
        )?;
    }
    Ok(())
}

fn send(message: &str, path: &str) -> io::Result<()> {
    static SOCKET: OnceLock<Option<UnixDatagram>> = OnceLock::new();

    let Some(socket) = SOCKET.get_or_init(new_socket) else {
        return Err(io::ErrorKind::NotConnected.into());
    };
    socket.send_to(message.as_bytes(), path)?;
    Ok(())
}

/// A daemon that has stopped reading must not hold a call for ever.
fn new_socket() -> Option<UnixDatagram> {
    let socket = UnixDatagram::unbound().ok()?;
    socket
        .set_write_timeout(Some(Duration::from_secs(1)))
        .ok()?;
    Some(socket)
}
