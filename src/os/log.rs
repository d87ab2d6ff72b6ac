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

/// An entry as one line of JSON. Whatever a caller typed stays inside a string, so it cannot forge another entry.
pub fn log_line(entry: &impl Serialize) -> String {
    visible(&serde_json::to_string(entry).unwrap_or_default()).into_owned()
}

/// Sends `line`, which is `entry`'s [`log_line`]. In the journal each of the entry's keys is also a `CORVID_` field.
pub fn system_log(program: &str, entry: &impl Serialize, line: &str) -> io::Result<()> {
    let entry = serde_json::to_value(entry)?;
    let mut native =
        format!("SYSLOG_IDENTIFIER={program}\nSYSLOG_FACILITY=4\nPRIORITY=6\nMESSAGE={line}\n");
    for (key, value) in entry.as_object().into_iter().flatten() {
        let text = if let Value::String(text) = value {
            text.clone()
        } else {
            value.to_string()
        };
        native += &format!("CORVID_{}={}\n", key.to_ascii_uppercase(), visible(&text));
    }
    if send(&native, JOURNAL).is_ok() {
        return Ok(());
    }
    // Facility auth, level info. The daemon adds the time.
    let header = format!("<38>{program}[{}]:", std::process::id());
    if line.len() <= PART {
        return send(&format!("{header} {line}"), SYSLOG);
    }
    let (id, mut rest) = (entry["id"].as_str().unwrap_or_default(), line);
    for number in 1.. {
        let end = (0..=PART.min(rest.len()))
            .rfind(|&end| rest.is_char_boundary(end))
            .unwrap_or(0);
        let (part, last) = (&rest[..end], if end == rest.len() { " last" } else { "" });
        send(
            &format!("{header} {} part {number}{last}: {part}", visible(id)),
            SYSLOG,
        )?;
        rest = &rest[end..];
        if rest.is_empty() {
            break;
        }
    }
    Ok(())
}

fn send(message: &str, path: &str) -> io::Result<()> {
    static SOCKET: OnceLock<Option<UnixDatagram>> = OnceLock::new();
    let socket = SOCKET.get_or_init(|| {
        let socket = UnixDatagram::unbound().ok()?;
        socket
            .set_write_timeout(Some(Duration::from_secs(1)))
            .ok()
            .map(|()| socket)
    });
    socket
        .as_ref()
        .ok_or(io::ErrorKind::NotConnected)?
        .send_to(message.as_bytes(), path)
        .map(drop)
}
