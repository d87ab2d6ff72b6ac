//! The broker's answer as text and as structured content, each of which says everything.

use serde_json::{Value, json};

use super::advice::for_tools;
use crate::client::broker::Collected;
use crate::client::present::host_line;
use crate::client::receive::Ended;
use crate::core::line::visible;
use crate::core::wire::agent::HostResult;
use crate::core::wire::{CallId, Ending, Outcome};
use crate::os::log_line;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Its exit status is a result, whatever it is.
    Command,
    /// An exit status other than 0 is an error.
    File,
    /// A file operation or a listing whose output is one JSON object a line, given under this key.
    Rows(&'static str),
    /// The broker's own words.
    Text,
}

pub struct Answer {
    pub shape: Shape,
    pub whole: Part,
    /// Each host's part of a call to many.
    pub hosts: Vec<Part>,
}

pub struct Part {
    host: Option<String>,
    pub id: Option<CallId>,
    pub ending: Ending,
    pub streams: [String; 2],
}

impl Answer {
    pub fn new(shape: Shape, ended: Ended, collected: Collected) -> Answer {
        let mut listing = String::new();
        for host in &collected.hosts {
            listing += &match shape {
                Shape::Text => host_line(host),
                _ => log_line(host),
            };
            listing.push('\n');
        }
        let mut whole = Part::new(None, ended, collected.streams);
        whole.streams[0].insert_str(0, &listing);

        let mut hosts: Vec<_> = collected.results.into_iter().map(Part::of_host).collect();
        hosts.sort_by(|a, b| a.host.cmp(&b.host));

        Answer {
            shape,
            whole,
            hosts,
        }
    }

    /// Those that have output.
    pub fn parts(&self) -> &[Part] {
        if self.hosts.is_empty() {
            return std::slice::from_ref(&self.whole);
        }
        &self.hosts
    }

    pub fn is_error(&self) -> bool {
        match self.whole.ending.outcome {
            Outcome::Done if !self.hosts.is_empty() => {
                self.hosts.iter().all(|part| part.ending.status.is_none())
            }
            Outcome::Done => self.shape != Shape::Command && self.whole.ending.exit_code() != 0,
            Outcome::Waiting | Outcome::Running | Outcome::Truncated => false,
            _ => true,
        }
    }
}

impl From<Ending> for Answer {
    fn from(ending: Ending) -> Answer {
        Answer::new(Shape::Command, ending.into(), Collected::default())
    }
}

impl Part {
    fn of_host(result: HostResult) -> Part {
        let ended = Ended {
            id: Some(result.id),
            ending: result.ending,
        };
        let streams = result.streams.map(|bytes| bytes.into_vec());
        Part::new(Some(result.host), ended, streams)
    }

    fn new(host: Option<String>, ended: Ended, [stdout, stderr]: [Vec<u8>; 2]) -> Part {
        let Ended { id, mut ending } = ended;
        ending.message = ending.message.map(|message| for_tools(message, id));

        let stdout = decode(stdout, &mut ending.notices);
        let stderr = decode(stderr, &mut ending.notices);
        Part {
            host,
            id,
            ending,
            streams: [stdout, stderr],
        }
    }

    /// Its heading, and this much of its output.
    pub fn text(&self, [stdout, stderr]: [&str; 2]) -> String {
        let ending = &self.ending;
        let mut text = String::new();

        if let Some(host) = &self.host {
            text += &format!("=== {}: ", visible(host));
        }
        text += &format!("outcome {}, exit {}", ending.outcome, ending.exit_code());
        if let Some(id) = self.id {
            text += &format!(", id {id}");
        }
        text.push('\n');
        text += &ending.report("corvid-ssh");

        add_stream(&mut text, "stdout", stdout);
        add_stream(&mut text, "stderr", stderr);
        text
    }

    /// The same as an object.
    pub fn value(&self, shape: Shape, [stdout, stderr]: [&str; 2]) -> Value {
        let ending = &self.ending;
        let mut value = json!({"outcome": ending.outcome, "exit": ending.exit_code()});

        match shape {
            Shape::Rows(key) => value[key] = rows(stdout),
            _ => value["stdout"] = stdout.into(),
        }
        value["stderr"] = stderr.into();

        if let Some(host) = &self.host {
            value["host"] = json!(host);
        }
        if let Some(id) = self.id {
            value["id"] = json!(id);
        }
        if let Some(message) = &ending.message {
            value["message"] = json!(message);
        }
        if !ending.notices.is_empty() {
            value["notices"] = json!(ending.notices);
        }
        value
    }
}

fn decode(bytes: Vec<u8>, notices: &mut Vec<String>) -> String {
    match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(error) => {
            let notice = "bytes that are not UTF-8 are shown as \u{fffd}; get_file copies a file \
                          exactly";
            notices.push(notice.into());
            String::from_utf8_lossy(error.as_bytes()).into()
        }
    }
}

fn add_stream(text: &mut String, name: &str, stream: &str) {
    if stream.is_empty() {
        return;
    }

    *text += &format!("--- {name}\n");
    *text += stream;
    if !stream.ends_with('\n') {
        text.push('\n');
    }
}

fn rows(stdout: &str) -> Value {
    stdout
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .collect()
}
