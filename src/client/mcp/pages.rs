//! An answer as a tool's result, a page at a time.

use std::collections::VecDeque;

use rmcp::model::{CallToolResult, ContentBlock};

use super::answer::{Answer, Part, Shape};
use crate::core::wire::{CallId, Ending};

/// Output that is kept for `next_page`. The newest answer is kept whatever its size.
const MAX_KEPT: usize = 32 << 20;
const MAX_UNFINISHED: usize = 1000;
/// What one host's heading is reckoned to take of a page.
const HEADING: usize = 150;
/// The exit status of a call that is waiting or running.
const UNFINISHED: u8 = 75;

pub struct Pages {
    /// In characters.
    size: usize,
    kept: VecDeque<(CallId, Answer)>,
    /// The newest file operations that have not ended, whose results are a file's too when they
    /// are fetched.
    unfinished: VecDeque<(CallId, Shape)>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    part: usize,
    /// How many bytes of its stdout and stderr have been given.
    given: [usize; 2],
}

struct Page<'a> {
    /// Each part that is on it, with that much of its stdout and stderr.
    pieces: Vec<(&'a Part, [&'a str; 2])>,
    next: Option<Place>,
}

/// What becomes of a line that does not fit.
#[derive(Clone, Copy)]
enum LongLine {
    /// It starts the page, so no later page would have more room for it.
    Split,
    Deferred,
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
        self.recall_shape(key, &mut answer);

        let Some(page) = Page::at(&answer, Place::default(), self.size) else {
            return CallToolResult::default();
        };
        let result = page.result(&answer, key);
        if page.next.is_some() {
            self.keep(key, answer);
        }
        result
    }

    pub fn next(&self, cursor: &str) -> Result<CallToolResult, Ending> {
        self.find(cursor).ok_or_else(|| {
            Ending::not_started(
                "no result has this cursor, or newer ones have replaced it: a read can be run \
                 again, with a narrower filter",
            )
        })
    }

    fn find(&self, cursor: &str) -> Option<CallToolResult> {
        let (key, place) = parse_cursor(cursor)?;
        let (_, answer) = self.kept.iter().find(|(known, _)| *known == key)?;
        let page = Page::at(answer, place, self.size)?;
        Some(page.result(answer, key))
    }

    fn recall_shape(&mut self, key: CallId, answer: &mut Answer) {
        if let Some((_, shape)) = self.unfinished.iter().find(|(id, _)| *id == key) {
            answer.shape = *shape;
        } else if answer.shape != Shape::Command && answer.whole.ending.exit_code() == UNFINISHED {
            self.unfinished.push_front((key, answer.shape));
            self.unfinished.truncate(MAX_UNFINISHED);
        }
    }

    fn keep(&mut self, key: CallId, answer: Answer) {
        self.kept.retain(|(known, _)| *known != key);
        self.kept.push_back((key, answer));

        while self.kept.len() > 1 && self.kept_size() > MAX_KEPT {
            self.kept.pop_front();
        }
    }

    fn kept_size(&self) -> usize {
        let parts = self.kept.iter().flat_map(|(_, answer)| answer.parts());
        parts
            .map(|part| HEADING + part.streams[0].len() + part.streams[1].len())
            .sum()
    }
}

impl<'a> Page<'a> {
    /// None if `start`, which a caller may have made up, is no place in the answer.
    fn at(answer: &'a Answer, start: Place, mut room: usize) -> Option<Page<'a>> {
        if start.part >= answer.parts().len() {
            return None;
        }
        let mut pieces = Vec::new();
        let mut place = start;
        let mut long_line = LongLine::Split;

        while let Some(part) = answer.parts().get(place.part) {
            if place.part > start.part {
                if room <= HEADING {
                    return Some(Page {
                        pieces,
                        next: Some(place),
                    });
                }
                room -= HEADING;
                long_line = LongLine::Deferred;
            }

            let rest = [
                part.streams[0].get(place.given[0]..)?,
                part.streams[1].get(place.given[1]..)?,
            ];
            let piece = take_within(rest, &mut room, answer.shape, long_line);
            if piece == rest || piece != ["", ""] {
                pieces.push((part, piece));
            }

            if piece != rest {
                place.given[0] += piece[0].len();
                place.given[1] += piece[1].len();
                return Some(Page {
                    pieces,
                    next: Some(place),
                });
            }
            place = Place {
                part: place.part + 1,
                given: [0, 0],
            };
        }
        Some(Page { pieces, next: None })
    }

    fn result(&self, answer: &Answer, key: CallId) -> CallToolResult {
        let mut text = String::new();
        let mut values = Vec::new();
        for (part, piece) in &self.pieces {
            text += &part.text(*piece);
            values.push(part.value(answer.shape, *piece));
        }

        let mut value;
        if answer.hosts.is_empty() {
            value = values.pop().unwrap_or_default();
        } else {
            text.insert_str(0, &answer.whole.text(["", ""]));
            value = answer.whole.value(answer.shape, ["", ""]);
            value["results"] = values.into();
        }

        if let Some(next) = self.next {
            let cursor = cursor(key, next);
            text += &format!("--- there is more: call next_page with cursor {cursor}\n");
            value["next_cursor"] = cursor.into();
        }

        let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
        result.structured_content = Some(value);
        result.is_error = Some(answer.is_error());
        result
    }
}

fn cursor(key: CallId, Place { part, given }: Place) -> String {
    format!("{key}-{part}-{}-{}", given[0], given[1])
}

fn parse_cursor(cursor: &str) -> Option<(CallId, Place)> {
    let fields: Vec<_> = cursor.split('-').collect();
    let [key, part, stdout, stderr] = fields[..] else {
        return None;
    };

    let place = Place {
        part: part.parse().ok()?,
        given: [stdout.parse().ok()?, stderr.parse().ok()?],
    };
    Some((key.parse().ok()?, place))
}

/// As much of a part's stdout and stderr as fits, which is taken off `room`.
fn take_within<'a>(
    [stdout, stderr]: [&'a str; 2],
    room: &mut usize,
    shape: Shape,
    mut long_line: LongLine,
) -> [&'a str; 2] {
    // Errors get their share of the first page, however long the output is.
    let reserved = stderr.chars().take(*room / 4).count();
    let mut output = lines_within(stdout, *room - reserved, long_line);

    // A part of a row is no JSON, so one is given whole even if it does not fit.
    if matches!(shape, Shape::Rows(_)) && !output.ends_with('\n') {
        output = stdout.split_inclusive('\n').next().unwrap_or_default();
    }
    *room = room.saturating_sub(output.chars().count());

    if !output.is_empty() {
        long_line = LongLine::Deferred;
    }
    let errors = lines_within(stderr, *room, long_line);
    *room -= errors.chars().count();

    [output, errors]
}

/// The most whole lines that fit in `room` characters.
fn lines_within(text: &str, room: usize, long_line: LongLine) -> &str {
    let Some((end, _)) = text.char_indices().nth(room) else {
        return text;
    };

    match (text[..end].rfind('\n'), long_line) {
        (Some(at), _) => &text[..=at],
        (None, LongLine::Split) => &text[..end],
        (None, LongLine::Deferred) => "",
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::client::broker::Collected;
    use crate::core::wire::agent::HostResult;

    const TEXT: &str = "([aé连😀]{0,30}\n|[b连]{190,450}\n?){0,12}";

    fn answer_of(outputs: &[[String; 2]]) -> Answer {
        let mut collected = Collected::default();
        for (host, streams) in outputs.iter().enumerate() {
            collected.results.push(HostResult {
                host: host.to_string(),
                id: CallId::random(),
                ending: Ending::done(0),
                streams: streams.clone().map(|text| text.into_bytes().into()),
            });
        }
        Answer::new(Shape::Command, Ending::done(0).into(), collected)
    }

    fn check_pages(outputs: &[[String; 2]]) {
        let mut pages = Pages::new(200);
        let mut got = vec![[String::new(), String::new()]; outputs.len()];

        let mut page = Some(pages.first(answer_of(outputs)));
        while let Some(value) = page.and_then(|page| page.structured_content) {
            let mut size = 0;
            for result in value["results"].as_array().unwrap() {
                let host: usize = result["host"].as_str().unwrap().parse().unwrap();
                for (stream, name) in ["stdout", "stderr"].into_iter().enumerate() {
                    let piece = result[name].as_str().unwrap();
                    got[host][stream] += piece;
                    size += piece.chars().count();

                    let is_last = got[host][stream] == outputs[host][stream];
                    let fills_a_page = !piece.contains('\n') && piece.chars().count() >= 150;
                    assert!(is_last || piece.is_empty() || piece.ends_with('\n') || fills_a_page);
                }
            }
            assert!(size <= 200);
            page = value["next_cursor"]
                .as_str()
                .map(|cursor| pages.next(cursor).unwrap());
        }
        assert_eq!(got, outputs);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn pages_add_up_to_the_output_and_break_only_a_line_that_fills_one(
            outputs in prop::collection::vec([TEXT, TEXT], 1..4)
        ) {
            check_pages(&outputs);
        }
    }
}
