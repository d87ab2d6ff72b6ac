//! The audit log for the API: pages read from the newest record back, and counts that are kept up as it grows.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::sync::MutexGuard;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;

use super::api::{Api, Asked, Nothing, Problem};
use super::{Shared, lock};
use crate::admin::audit::{self, Lines, Output};
use crate::admin::cli::Format;
use crate::admin::filter::Filter;
use crate::admin::verify;
use crate::core::wire::CallId;
use crate::core::wire::audit::{Decision, Event, Glance, Record};
use crate::core::wire::operator::{Failure, Request};
use crate::local::audit_log::files;

const PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
const BLOCK: u64 = 256 * 1024;
const HOURS: u64 = 24;

#[derive(Default)]
pub struct Tally {
    lines: Lines,
    newest: u64,
    /// The last record of each call that has no end yet.
    unfinished: BTreeMap<CallId, u64>,
    /// By the hour, as `2027-01-02T09`.
    calls: BTreeMap<String, Counts>,
}

#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
struct Counts {
    allow: u64,
    approve: u64,
    deny: u64,
    refuse: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Paging {
    /// Only records with a lower `seq`.
    before: Option<String>,
    /// Only records with a higher `seq`.
    after: Option<String>,
    /// 100 if it is not given, and 1,000 at most.
    limit: Option<String>,
    #[serde(flatten)]
    filter: Filter,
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
struct Export {
    /// `jsonl` if it is not given.
    format: Option<Format>,
    #[serde(flatten)]
    filter: Filter,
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

/// A response's body, for a thread that blocks.
struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

pub fn add_routes(api: &mut Api) {
    api.add("GET /audit", "A page of the audit log", page);
    api.add(
        "GET /audit/summary",
        "Calls by decision, for each of the last 24 hours in UTC",
        |asked: Asked<Nothing>| {
            let tally = asked.shared.tally()?;
            let hours = (0..HOURS).map(|back| {
                humantime::format_rfc3339(SystemTime::now() - Duration::from_secs(3600 * back))
                    .to_string()[..13]
                    .to_string()
            });
            Ok(hours
                .map(|hour| {
                    (
                        hour.clone(),
                        tally.calls.get(&hour).copied().unwrap_or_default(),
                    )
                })
                .collect::<BTreeMap<_, _>>())
        },
    );
    api.add(
        "GET /audit/verify",
        "Check the whole chain",
        |asked: Asked<Start>| {
            let (key, head) = asked.shared.ask(Request::AuditHead)?;
            Ok(
                match verify::check(
                    &asked.shared.home,
                    key,
                    head,
                    asked.input.from.unwrap_or(1).into(),
                ) {
                    Err(Failure::Message(message)) => Chain {
                        verified: false,
                        message,
                    },
                    checked => Chain {
                        verified: true,
                        message: checked?,
                    },
                },
            )
        },
    );
    let text = json!({"schema": {"type": "string"}});
    api.add_raw(
        "GET /audit/export",
        "All that match, oldest first",
        json!({"text/csv": text, "text/plain": text}),
        export,
    );
}

impl Shared {
    pub(super) fn tally(&self) -> Result<MutexGuard<'_, Tally>, Problem> {
        let mut tally = lock(&self.tally);
        let Tally {
            lines,
            newest,
            unfinished,
            calls,
        } = &mut *tally;
        let counted = lines.read(&self.home, |_, line| {
            // A damaged line is for `verify` to report.
            let Ok(Glance {
                seq,
                time,
                event,
                id,
                decision,
                ..
            }) = serde_json::from_slice(line)
            else {
                return Ok(());
            };
            *newest = seq;
            match (event, id) {
                (Event::Wait | Event::Start, Some(id)) => drop(unfinished.insert(id, seq)),
                (_, Some(id)) => {
                    unfinished.remove(&id);
                    let counts = calls
                        .entry(time.get(..13).unwrap_or_default().into())
                        .or_default();
                    match decision {
                        Some(Decision::Allow) => counts.allow += 1,
                        Some(Decision::Approve) => counts.approve += 1,
                        Some(Decision::Deny) => counts.deny += 1,
                        Some(Decision::Refuse) => counts.refuse += 1,
                        Some(Decision::Ask) | None => {}
                    }
                }
                _ => {}
            }
            Ok(())
        });
        counted.map(|()| tally).map_err(Problem::unavailable)
    }
}

fn page(Asked { shared, input, .. }: Asked<Paging>) -> Result<Page, Problem> {
    // Beside a flattened filter, a query's numbers arrive as text.
    let number = |text: &Option<String>| {
        text.as_ref()
            .map(|text| text.parse::<u64>())
            .transpose()
            .map_err(|_| String::from("before, after and limit take whole numbers"))
    };
    let limit = number(&input.limit)?.map_or(PAGE, |limit| (limit as usize).clamp(1, MAX_PAGE));
    let (newest, unfinished) = shared.tally().map(|tally| {
        (
            tally.newest,
            tally.unfinished.values().copied().collect::<HashSet<_>>(),
        )
    })?;
    let (before, after) = (
        number(&input.before)?.unwrap_or(u64::MAX).min(newest + 1),
        number(&input.after)?.unwrap_or(0),
    );
    let (sieve, mut records) = (input.filter.sieve_of_records(), Vec::new());
    let read = backwards(&shared, before, |seq, line| {
        if seq <= after || records.len() > limit {
            return ControlFlow::Break(());
        }
        let is_wanted = |Glance { event, time, .. }: Glance| {
            input.filter.covers(time)
                && (![Event::Wait, Event::Start].contains(&event) || unfinished.contains(&seq))
        };
        if sieve.passes(line) && serde_json::from_slice(line).is_ok_and(is_wanted) {
            records.extend(
                serde_json::from_slice(line)
                    .ok()
                    .map(audit::as_row)
                    .filter(|record| input.filter.matches(record)),
            );
        }
        ControlFlow::Continue(())
    });
    read.map_err(|error| {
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

/// Hands over each record below `before`, newest first.
fn backwards(
    shared: &Shared,
    before: u64,
    mut each: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
) -> io::Result<()> {
    for path in files(&shared.home.state)?.iter().rev() {
        let (file, mut first) = (File::open(path)?, Vec::new());
        BufReader::new(&file).read_until(b'\n', &mut first)?;
        let (mut end, mut carried) = (file.metadata()?.len(), Vec::new());
        while end > 0 && seq_of(&first).is_none_or(|first| first < before) {
            let mut block = vec![0; end.min(BLOCK) as usize];
            end -= block.len() as u64;
            file.read_exact_at(&mut block, end)?;
            block.append(&mut carried);
            let whole_from = if end == 0 {
                0
            } else {
                memchr::memchr(b'\n', &block).unwrap_or(block.len())
            };
            let mut line_end = block.len();
            for start in memchr::memrchr_iter(b'\n', &block[whole_from..])
                .map(|at| whole_from + at + 1)
                .chain((end == 0).then_some(0))
            {
                let line = &block[start..std::mem::replace(&mut line_end, start.saturating_sub(1))];
                if seq_of(line)
                    .filter(|&seq| seq < before)
                    .is_some_and(|seq| each(seq, line).is_break())
                {
                    return Ok(());
                }
            }
            carried = block[..whole_from].to_vec();
        }
    }
    Ok(())
}

/// It is the second key of every line.
fn seq_of(line: &[u8]) -> Option<u64> {
    str::from_utf8(
        line.splitn(3, |&byte| byte == b',')
            .nth(1)?
            .strip_prefix(b"\"seq\":")?,
    )
    .ok()?
    .parse()
    .ok()
}

fn export(
    Asked {
        shared,
        input: Export { format, filter },
        ..
    }: Asked<Export>,
) -> Result<Response, Problem> {
    let (format, (sender, mut pieces)) = (format.unwrap_or(Format::Jsonl), mpsc::channel(4));
    std::thread::spawn(move || {
        let written = Output::new(format, Pipe(sender.clone()))
            .and_then(|output| audit::list(&shared.home, &filter, output, None, false));
        // The response then breaks off, so that a part is never taken for the whole.
        written.or_else(|_| sender.blocking_send(Err(io::ErrorKind::InvalidData.into())))
    });
    let kind = if format == Format::Csv {
        "text/csv; charset=utf-8"
    } else {
        "text/plain; charset=utf-8"
    };
    Ok((
        [(CONTENT_TYPE, kind)],
        Body::from_stream(futures_util::stream::poll_fn(move |context| {
            pieces.poll_recv(context)
        })),
    )
        .into_response())
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(bytes.to_vec()))
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
