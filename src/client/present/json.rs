//! An answer as one line of JSON, or for `--each` as one a host.

use std::io::{self, Write};

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::status::{Present, status_after};
use crate::client::receive::{Ended, Receiver};
use crate::core::wire::agent::{HostInfo, HostResult};
use crate::core::wire::{CallId, Ending, Outcome, Stream};
use crate::os;

#[derive(Default)]
pub struct Json {
    streams: [Vec<u8>; 2],
    hosts: Vec<HostInfo>,
    has_results: bool,
    /// Why a result could not be written.
    lost: Option<io::Error>,
}

impl Receiver for Json {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.streams[stream as usize].write_all(bytes)
    }

    fn host(&mut self, host: HostInfo) {
        self.hosts.push(host);
    }

    fn result(&mut self, result: HostResult) {
        let streams = result.streams.map(|bytes| bytes.into_vec());
        let mut value = object(Some(result.id), &result.ending, &streams);
        value["host"] = result.host.into();

        self.has_results = true;
        if let Err(error) = print(&value) {
            self.lost = Some(error);
        }
    }
}

impl Present for Json {
    fn finish(self, Ended { id, ending }: Ended) -> u8 {
        let is_done = ending.outcome == Outcome::Done;
        if self.has_results && is_done {
            return match self.lost {
                Some(error) => status_after(Err(error), &ending),
                None => ending.exit_code(),
            };
        }

        let mut value = object(id, &ending, &self.streams);
        // What is done and has no id was a listing, which may be of no hosts.
        if !self.hosts.is_empty() || (id.is_none() && is_done) {
            value["hosts"] = json!(self.hosts);
        }
        status_after(print(&value), &ending)
    }
}

/// Bytes that are not UTF-8 show as U+FFFD in the text, and the exact stream is added in base64.
fn object(id: Option<CallId>, ending: &Ending, streams: &[Vec<u8>; 2]) -> Value {
    let mut value = json!({
        "id": id,
        "outcome": ending.outcome,
        "exit": ending.exit_code(),
        "message": ending.message,
        "notices": ending.notices,
        "confinement": ending.confinement,
    });

    for (name, bytes) in ["stdout", "stderr"].into_iter().zip(streams) {
        value[name] = String::from_utf8_lossy(bytes).into();
        if str::from_utf8(bytes).is_err() {
            value[format!("{name}_base64")] = BASE64.encode(bytes).into();
        }
    }
    value
}

fn print(value: &Value) -> io::Result<()> {
    os::write_all(io::stdout(), format!("{value}\n").as_bytes())
}
