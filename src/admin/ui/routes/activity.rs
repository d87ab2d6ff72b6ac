//! The routes for the audit log.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream::poll_fn;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;

use crate::admin::audit::{self, Export, Format, Selection};
use crate::admin::error::Error;
use crate::admin::ui::api::Api;
use crate::admin::ui::asked::Asked;
use crate::admin::ui::problem::Problem;
use crate::admin::ui::tally::{Counts, hour_of};
use crate::core::wire::audit::{Glance, Record, seq_of};
use crate::core::wire::operator::Request;
use crate::local::audit_log::Backwards;
use crate::local::home::Home;

const PAGE: u64 = 100;
const MAX_PAGE: u64 = 1000;
const HOURS: u64 = 24;

#[derive(Deserialize, JsonSchema)]
struct Paging {
    /// Only records with a lower `seq`.
    before: Option<String>,
    /// Only records with a higher `seq`.
    after: Option<String>,
    /// 100 if it is not given, and 1,000 at most.
    limit: Option<String>,
    #[serde(flatten)]
    selection: Selection,
}

#[derive(Serialize, JsonSchema)]
struct Page {
    /// Newest first: one for each call and each operator action.
    records: Vec<Record>,
    /// Older ones may match too.
    more: bool,
    /// The log's last `seq`, to pass as `after`.
    newest: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Download {
    /// `jsonl` if it is not given.
    format: Option<Format>,
    #[serde(flatten)]
    selection: Selection,
}

#[derive(Serialize, JsonSchema)]
struct Chain {
    verified: bool,
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    /// The first record that should be there, if older files have been archived.
    from: Option<u32>,
}

/// What one page is looked for by.
struct Search<'a> {
    selection: &'a Selection,
    seqs: Range<u64>,
    /// The `seq` of the last record of each call that has no end yet.
    unfinished: HashSet<u64>,
}

/// A response's body, for a thread that blocks.
#[derive(Clone)]
struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

pub fn add_routes(api: &mut Api) {
    api.add("GET /audit", "A page of the audit log", page);
    api.add(
        "GET /audit/summary",
        "Calls by decision, for each of the last 24 hours in UTC",
        summary,
    );
    api.add("GET /audit/verify", "Check the whole chain", verify);

    let text = json!({"schema": {"type": "string"}});
    api.add_raw(
        "GET /audit/export",
        "All that match, oldest first",
        json!({"text/csv": text, "text/plain": text}),
        download,
    );
}

fn page(asked: Asked<Paging>) -> Result<Page, Problem> {
    let paging = &asked.input;
    let limit = number(&paging.limit)?.unwrap_or(PAGE).clamp(1, MAX_PAGE) as usize;
    let before = number(&paging.before)?.unwrap_or(u64::MAX);
    let after = number(&paging.after)?.unwrap_or(0);

    // The page ends where the tally does, so that the two agree on which calls are unfinished.
    let tally = asked.shared.tally()?;
    let newest = tally.newest_seq();
    let search = Search {
        selection: &paging.selection,
        seqs: after.saturating_add(1)..before.min(newest + 1),
        unfinished: tally.unfinished(),
    };
    drop(tally);

    let found = search.newest_rows(&asked.shared.home.state, limit + 1);
    let mut records = found.map_err(|error| {
        Problem::unavailable(format!("cannot read the audit log: {error}").into())
    })?;

    let more = records.len() > limit;
    records.truncate(limit);
    Ok(Page {
        records,
        more,
        newest,
    })
}

/// Beside a flattened selection, a query's numbers arrive as text.
fn number(text: &Option<String>) -> Result<Option<u64>, Problem> {
    let Some(text) = text else {
        return Ok(None);
    };
    match text.parse() {
        Ok(number) => Ok(Some(number)),
        Err(_) => Err(Problem::bad_request(
            "before, after and limit take whole numbers",
        )),
    }
}

impl Search<'_> {
    /// Newest first. A damaged line is for `verify` to report.
    fn newest_rows(&self, state: &Path, most: usize) -> io::Result<Vec<Record>> {
        let sieve = self.selection.sieve_of_records();
        let mut log = Backwards::from_end(state)?.skipping_files_from(self.seqs.end);
        let mut rows = Vec::new();

        while rows.len() < most
            && let Some(line) = log.next_line()?
        {
            let Some(seq) = seq_of(line.bytes) else {
                continue;
            };
            if seq >= self.seqs.end {
                continue;
            }
            if seq < self.seqs.start {
                break;
            }

            if sieve.passes(line.bytes)
                && let Some(row) = self.row_in(line.bytes)
                && self.selection.matches(&row)
            {
                rows.push(row);
            }
        }
        Ok(rows)
    }

    /// A glance rules out most lines, at less cost than reading them whole.
    fn row_in(&self, line: &[u8]) -> Option<Record> {
        let glance: Glance = serde_json::from_slice(line).ok()?;
        let is_row = !glance.event.is_before_end() || self.unfinished.contains(&glance.seq);
        if !is_row || !self.selection.covers(glance.time) {
            return None;
        }

        let record = serde_json::from_slice(line).ok()?;
        Some(audit::as_row(record))
    }
}

fn summary(asked: Asked) -> Result<BTreeMap<String, Counts>, Problem> {
    let tally = asked.shared.tally()?;
    let now = SystemTime::now();

    let mut hours = BTreeMap::new();
    for hours_ago in 0..HOURS {
        let time = now - Duration::from_secs(3600 * hours_ago);
        let time = humantime::format_rfc3339(time).to_string();
        let hour = hour_of(&time);
        hours.insert(hour.into(), tally.calls_in(hour));
    }
    Ok(hours)
}

fn verify(asked: Asked<Start>) -> Result<Chain, Problem> {
    let (key, head) = asked.shared.ask(Request::AuditHead)?;
    let from = asked.input.from.unwrap_or(1).into();

    match audit::verify(&asked.shared.home, key, &head, from) {
        Ok(message) => Ok(Chain {
            verified: true,
            message,
        }),
        Err(error) => Ok(Chain {
            verified: false,
            message: error.to_string(),
        }),
    }
}

fn download(asked: Asked<Download>) -> Result<Response, Problem> {
    let format = asked.input.format.unwrap_or(Format::Jsonl);
    let (sender, mut pieces) = mpsc::channel(4);

    thread::spawn(move || {
        let pipe = Pipe(sender);
        let written = pipe.send_rows(&asked.shared.home, &asked.input.selection, format);
        if written.is_err() {
            pipe.break_off();
        }
    });

    let media_type = match format {
        Format::Csv => "text/csv; charset=utf-8",
        Format::Text | Format::Jsonl => "text/plain; charset=utf-8",
    };
    let body = Body::from_stream(poll_fn(move |context| pieces.poll_recv(context)));
    Ok(([(CONTENT_TYPE, media_type)], body).into_response())
}

impl Pipe {
    fn send_rows(&self, home: &Home, selection: &Selection, format: Format) -> Result<(), Error> {
        audit::write_all(home, selection, Export::new(format, self.clone())?)
    }

    /// So that a part is never taken for the whole.
    fn break_off(self) {
        let _ = self.0.blocking_send(Err(io::ErrorKind::InvalidData.into()));
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.blocking_send(Ok(bytes.to_vec())) {
            Ok(()) => Ok(bytes.len()),
            Err(_) => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
