//! An answer as a tool's result, a page at a time. The text and the structured content each say everything.

use std::collections::VecDeque;
use std::fmt::Write;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use crate::client::broker::Collected;
use crate::client::present::host_line;
use crate::core::line::visible;
use crate::core::wire::{CallId, Ending, Outcome};
use crate::os::log_line;

/// Output that is kept for `next_page`. The newest answer is kept whatever its size.
const MAX_KEPT: usize = 32 << 20;
/// What one host's heading is reckoned to take of a page.
const HEADING: usize = 150;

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
    shape: Shape,
    whole: Part,
    /// Each host's part of a call to many.
    hosts: Vec<Part>,
}

struct Part {
    host: Option<String>,
    id: Option<CallId>,
    ending: Ending,
    streams: [String; 2],
}

/// A host's number, and how far its stdout and stderr have been given.
type Place = (usize, [usize; 2]);

pub struct Pages {
    /// In characters.
    size: usize,
    kept: VecDeque<(CallId, Answer)>,
    /// The newest file operations that have not ended, whose results are a file's too when they are fetched.
    unfinished: VecDeque<(CallId, Shape)>,
}

impl Answer {
    pub fn new(shape: Shape, id: Option<CallId>, ending: Ending, collected: Collected) -> Answer {
        let Collected {
            streams,
            hosts,
            results,
        } = collected;
        let mut whole = Part::new(None, id, ending, streams);
        let line = |host| {
            (if shape == Shape::Text {
                host_line(host)
            } else {
                log_line(host)
            }) + "\n"
        };
        whole.streams[0].insert_str(0, &hosts.iter().map(line).collect::<String>());
        let part = |result: crate::core::wire::agent::HostResult| {
            Part::new(
                Some(result.host),
                Some(result.id),
                result.ending,
                result.streams.map(|bytes| bytes.into_vec()),
            )
        };
        let mut hosts: Vec<_> = results.into_iter().map(part).collect();
        hosts.sort_by(|a, b| a.host.cmp(&b.host));
        Answer {
            shape,
            whole,
            hosts,
        }
    }

    fn parts(&self) -> &[Part] {
        if self.hosts.is_empty() {
            std::slice::from_ref(&self.whole)
        } else {
            &self.hosts
        }
    }

    fn size(&self) -> usize {
        self.parts()
            .iter()
            .map(|part| HEADING + part.streams[0].len() + part.streams[1].len())
            .sum()
    }

    fn is_error(&self) -> bool {
        match self.whole.ending.outcome {
            Outcome::Done if !self.hosts.is_empty() => {
                self.hosts.iter().all(|part| part.ending.status.is_none())
            }
            Outcome::Done => self.shape != Shape::Command && self.whole.ending.exit_code() != 0,
            Outcome::Waiting | Outcome::Running | Outcome::Truncated => false,
            _ => true,
        }
    }

    /// The page that starts at `place`, and where the next one does.
    fn page(
        &self,
        key: CallId,
        (mut index, mut from): Place,
        size: usize,
    ) -> Option<(CallToolResult, bool)> {
        let (mut room, mut text, mut results) = (size, String::new(), Vec::new());
        let (mut value, mut is_first) = (Value::Null, true);
        if !self.hosts.is_empty() {
            value = self.whole.show(self.shape, [""; 2], &mut text);
        }
        self.parts().get(index)?;
        while let Some(part) = self
            .parts()
            .get(index)
            .filter(|_| is_first || room > HEADING)
        {
            let rest = [
                part.streams[0].get(from[0]..)?,
                part.streams[1].get(from[1]..)?,
            ];
            room -= if is_first { 0 } else { HEADING };
            // Errors get their share of the first page, however long the output is.
            let reserved = rest[1].chars().take(room / 4).count();
            let stdout = lines_within(
                rest[0],
                room - reserved,
                is_first || matches!(self.shape, Shape::Rows(_)),
            );
            let stdout = if matches!(self.shape, Shape::Rows(_)) {
                whole_line(rest[0], stdout)
            } else {
                stdout
            };
            room = room.saturating_sub(stdout.chars().count());
            let stderr = lines_within(rest[1], room, is_first && stdout.is_empty());
            room -= stderr.chars().count();
            let is_whole = [stdout, stderr] == rest;
            if is_whole || !(stdout.is_empty() && stderr.is_empty()) {
                results.push(part.show(self.shape, [stdout, stderr], &mut text));
            }
            if !is_whole {
                from = [from[0] + stdout.len(), from[1] + stderr.len()];
                break;
            }
            (index, from, is_first) = (index + 1, [0; 2], false);
        }
        match value {
            Value::Null => value = results.pop()?,
            _ => value["results"] = results.into(),
        }
        let has_more = index < self.parts().len();
        if has_more {
            let cursor = format!("{key}-{index}-{}-{}", from[0], from[1]);
            let _ = writeln!(
                text,
                "--- there is more: call next_page with cursor {cursor}"
            );
            value["next_cursor"] = cursor.into();
        }
        let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
        (result.structured_content, result.is_error) = (Some(value), Some(self.is_error()));
        Some((result, has_more))
    }
}

impl From<Ending> for Answer {
    fn from(ending: Ending) -> Answer {
        Answer::new(Shape::Command, None, ending, Collected::default())
    }
}

impl Part {
    fn new(
        host: Option<String>,
        id: Option<CallId>,
        mut ending: Ending,
        streams: [Vec<u8>; 2],
    ) -> Part {
        ending.message = ending.message.map(|message| for_tools(&message, id));
        let streams = streams.map(|bytes| {
            String::from_utf8(bytes).unwrap_or_else(|error| {
                ending
                    .notices
                    .push("bytes that are not UTF-8 are shown as \u{fffd}; get_file copies a file exactly".into());
                String::from_utf8_lossy(error.as_bytes()).into()
            })
        });
        Part {
            host,
            id,
            ending,
            streams,
        }
    }

    /// Adds this much of its output to `text`, and returns the same as an object.
    fn show(&self, shape: Shape, [stdout, stderr]: [&str; 2], text: &mut String) -> Value {
        let Part {
            host, id, ending, ..
        } = self;
        let exit = ending.exit_code();
        let mut value =
            json!({"outcome": ending.outcome, "exit": exit, "stdout": stdout, "stderr": stderr});
        host.iter()
            .for_each(|host| *text += &format!("=== {}: ", visible(host)));
        *text += &format!("outcome {}, exit {exit}", ending.outcome);
        id.iter().for_each(|id| *text += &format!(", id {id}"));
        *text += "\n";
        *text += &ending.report("corvid-ssh");
        for (name, stream) in [("stdout", stdout), ("stderr", stderr)]
            .into_iter()
            .filter(|(_, stream)| !stream.is_empty())
        {
            let _ = write!(
                text,
                "--- {name}\n{stream}{}",
                if stream.ends_with('\n') { "" } else { "\n" }
            );
        }
        let notices = Some(&ending.notices).filter(|notices| !notices.is_empty());
        let optional = [
            ("host", json!(host)),
            ("id", json!(id)),
            ("message", json!(ending.message)),
            ("notices", json!(notices)),
        ];
        optional
            .into_iter()
            .filter(|(_, given)| !given.is_null())
            .for_each(|(key, given)| value[key] = given);
        if let Shape::Rows(key) = shape {
            value[key] = stdout
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .collect();
            value.as_object_mut().map(|fields| fields.remove("stdout"));
        }
        value
    }
}

/// The broker's advice, in the names of tools. The first line of a refusal is the caller's own word, and stays.
fn for_tools(message: &str, id: Option<CallId>) -> String {
    let message = id.map_or(message.into(), |id| {
        message.replace(&format!("corvid-ssh --result {id}"), "the tool `result`")
    });
    let Some((before, advice)) = message.split_once("\n  try: ") else {
        return message.replace("corvid-ssh --list", "list_hosts");
    };
    let names = [
        ("--read with --lines or --bytes", "read_file with lines"),
        ("corvid-ssh --list HOST", "describe_host"),
        ("corvid-ssh --propose", "propose"),
        ("and --propose", "and propose"),
        ("corvid-ssh --edit", "edit_file"),
        ("and --write", "and write_file"),
        ("--overwrite, or", "overwrite: true, or"),
        ("it, or --count", "it, or count"),
    ];
    format!(
        "{before}\n  try: {}",
        names
            .iter()
            .fold(advice.to_string(), |text, (option, tool)| text
                .replace(option, tool))
    )
}

/// The most whole lines that fit in `room` characters. If not even one does, a part of it or nothing.
fn lines_within(text: &str, room: usize, may_split: bool) -> &str {
    let Some((end, _)) = text.char_indices().nth(room) else {
        return text;
    };
    &text[..text[..end]
        .rfind('\n')
        .map_or(if may_split { end } else { 0 }, |at| at + 1)]
}

/// `start`, which begins `text`, up to the end of its line.
fn whole_line<'a>(text: &'a str, start: &'a str) -> &'a str {
    if start.ends_with('\n') {
        start
    } else {
        text.split_inclusive('\n').next().unwrap_or_default()
    }
}

impl Pages {
    pub fn new(size: usize) -> Pages {
        Pages {
            size,
            kept: VecDeque::new(),
            unfinished: VecDeque::new(),
        }
    }

    pub fn first(&mut self, mut answer: Answer) -> CallToolResult {
        let key = answer.whole.id.unwrap_or_else(CallId::random);
        if let Some((_, shape)) = self.unfinished.iter().find(|(id, _)| *id == key) {
            answer.shape = *shape;
        } else if answer.shape != Shape::Command && answer.whole.ending.exit_code() == 75 {
            self.unfinished.push_front((key, answer.shape));
            self.unfinished.truncate(1000);
        }
        let (page, has_more) = answer
            .page(key, Place::default(), self.size)
            .unwrap_or_default();
        if has_more {
            self.kept.retain(|(known, _)| *known != key);
            self.kept.push_back((key, answer));
            while self.kept.len() > 1
                && self
                    .kept
                    .iter()
                    .map(|(_, answer)| answer.size())
                    .sum::<usize>()
                    > MAX_KEPT
            {
                self.kept.pop_front();
            }
        }
        page
    }

    pub fn next(&self, cursor: &str) -> Result<CallToolResult, Ending> {
        let find = || {
            let [key, index, stdout, stderr] = cursor.split('-').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (key, answer) = self
                .kept
                .iter()
                .find(|(known, _)| key.parse() == Ok(*known))?;
            answer.page(
                *key,
                (
                    index.parse().ok()?,
                    [stdout.parse().ok()?, stderr.parse().ok()?],
                ),
                self.size,
            )
        };
        let gone = "no result has this cursor, or newer ones have replaced it: a read can be run again, with a narrower filter";
        find()
            .map(|(page, _)| page)
            .ok_or_else(|| Ending::not_started(gone))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::core::wire::agent::HostResult;

    const TEXT: &str = "([aé连😀]{0,30}\n|[b连]{190,450}\n?){0,12}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn pages_add_up_to_the_output_and_break_only_a_line_that_fills_one(outputs in prop::collection::vec([TEXT, TEXT], 1..4)) {
            let result = |(n, streams): (usize, &[String; 2])| HostResult {
                host: n.to_string(), id: CallId::random(), ending: Ending::done(0), streams: streams.clone().map(|text| text.into_bytes().into()),
            };
            let collected = Collected { results: outputs.iter().enumerate().map(result).collect(), ..Collected::default() };
            let (mut pages, mut got) = (Pages::new(200), vec![[String::new(), String::new()]; outputs.len()]);
            let mut page = Some(pages.first(Answer::new(Shape::Command, None, Ending::done(0), collected)));
            while let Some(value) = page.and_then(|page| page.structured_content) {
                let mut size = 0;
                for result in value["results"].as_array().unwrap() {
                    let host: usize = result["host"].as_str().unwrap().parse().unwrap();
                    for (stream, piece) in [&result["stdout"], &result["stderr"]].map(|piece| piece.as_str().unwrap()).into_iter().enumerate() {
                        got[host][stream] += piece;
                        size += piece.chars().count();
                        let is_last = got[host][stream] == outputs[host][stream];
                        prop_assert!(is_last || piece.is_empty() || piece.ends_with('\n') || (!piece.contains('\n') && piece.chars().count() >= 150));
                    }
                }
                prop_assert!(size <= 200);
                page = value["next_cursor"].as_str().map(|cursor| pages.next(cursor).unwrap());
            }
            prop_assert_eq!(got, outputs);
        }
    }
}
