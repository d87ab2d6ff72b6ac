//! `corvid-admin audit`: reading, filtering and exporting the log, and comparing it with a gate's.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use super::broker::Broker;
use super::cli::{AuditArguments, AuditCommand, Format};
use super::terminal::{output_failed, say};
use super::verify;
use crate::line::visible;
use crate::policy::parse_duration;
use crate::sys::log_line;
use crate::wire::audit::{self, DOCTOR_LINE, Event, Record};
use crate::wire::home::Home;
use crate::wire::operator::{Failure, Request};
use crate::wire::{CallId, Outcome};

const COLUMNS: &str = "seq time event id profile task host line template class decision approved_by outcome exit reason \
    confinement stdin_bytes stdout_bytes stderr_bytes duration_ms";

pub fn run(home: &Home, arguments: AuditArguments) -> Result<(), Failure> {
    match &arguments.command {
        Some(AuditCommand::Verify { from }) => verify::run(home, *from),
        Some(AuditCommand::Reconcile { host }) => reconcile(home, host),
        None => list(home, &arguments),
    }
}

/// Reads the log's whole lines, and can be asked again for those written since.
#[derive(Default)]
pub struct Lines {
    /// How much of each file has been read, by inode, which a rotation keeps.
    read: HashMap<u64, u64>,
}

impl Lines {
    pub fn read(
        &mut self,
        home: &Home,
        mut each: impl FnMut(&Path, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let unreadable = |error| format!("cannot read the audit log in {}: {error}", home.state.display());
        let mut line = Vec::new();
        for path in audit::files(&home.state).map_err(unreadable)? {
            let mut file = BufReader::with_capacity(1 << 20, File::open(&path).map_err(unreadable)?);
            let offset = self.read.entry(file.get_ref().metadata()?.ino()).or_default();
            file.seek(io::SeekFrom::Start(*offset))?;
            while file.read_until(b'\n', &mut line)? > 0
                && let Some(whole) = line.strip_suffix(b"\n")
            {
                *offset += line.len() as u64;
                each(&path, whole)?;
                line.clear();
            }
            line.clear();
        }
        Ok(())
    }

    pub fn records(&mut self, home: &Home, mut each: impl FnMut(Record) -> Result<(), Failure>) -> Result<(), Failure> {
        self.read(home, |path, line| {
            each(serde_json::from_slice(line).map_err(|error| {
                format!("{} has a damaged record ({error}): run `corvid-admin audit verify`", path.display())
            })?)
        })
    }
}

/// One row for each call: its `end` line, or its last line if it has not ended.
fn list(home: &Home, arguments: &AuditArguments) -> Result<(), Failure> {
    let mut output = Output::new(if arguments.json { Format::Jsonl } else { arguments.format })?;
    let (mut lines, mut newest, mut unfinished) = (Lines::default(), VecDeque::new(), HashMap::new());
    let search = arguments.search.as_ref().map(|text| text.to_lowercase());
    let wanted = |record: &Record| arguments.matches(record, search.as_deref());
    let last = arguments.last.or(arguments.follow.then_some(10));
    let mut keep = |record: Record| match last {
        _ if !wanted(&record) => Ok(()),
        None => output.write(&record),
        Some(last) => {
            newest.push_back(record);
            newest.drain(..newest.len().saturating_sub(last));
            Ok(())
        }
    };
    lines.records(home, |record| {
        record.id.map(|id| unfinished.remove(&id));
        if ![Event::Wait, Event::Start].contains(&record.event) {
            return keep(record);
        }
        unfinished.extend(record.id.map(|id| (id, record)));
        Ok(())
    })?;
    let unfinished: BTreeMap<_, _> = unfinished.into_values().map(|record| (record.seq, record)).collect();
    unfinished
        .into_values()
        .try_for_each(|record| keep(Record { outcome: record.outcome.or(Some(Outcome::Unknown)), ..record }))?;
    newest.iter().try_for_each(|record| output.write(record))?;
    loop {
        output.to.flush().map_err(output_failed)?;
        if !arguments.follow {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(200));
        lines.records(home, |record| {
            if record.event != Event::Start && wanted(&record) { output.write(&record) } else { Ok(()) }
        })?;
    }
}

impl AuditArguments {
    fn matches(&self, record: &Record, search: Option<&str>) -> bool {
        fn is<T: PartialEq>(wanted: &Option<T>, value: &Option<T>) -> bool {
            wanted.is_none() || wanted == value
        }
        let mut texts = [&record.line].into_iter().chain(&record.reason).chain(&record.task);
        self.host
            .as_ref()
            .is_none_or(|wanted| record.host.as_ref().is_some_and(|host| host.eq_ignore_ascii_case(wanted)))
            && self.profile.as_ref().is_none_or(|wanted| *wanted == record.profile)
            && (is(&self.task, &record.task) && is(&self.id, &record.id) && is(&self.class, &record.class))
            && (is(&self.decision, &record.decision) && is(&self.outcome, &record.outcome))
            && self.since.as_ref().is_none_or(|since| record.time >= *since)
            && self.until.as_ref().is_none_or(|until| record.time < *until)
            && search.is_none_or(|search| texts.any(|text| text.to_lowercase().contains(search)))
    }
}

/// A time in the log's own form, in which text order is time order.
pub fn parse_time(text: &str) -> Result<String, String> {
    let whole = format!("{text}{}", "0000-00-00T00:00:00".get(text.len()..).unwrap_or_default());
    let time = humantime::parse_rfc3339_weak(&whole)
        .ok()
        .or_else(|| SystemTime::now().checked_sub(parse_duration(text).ok()?));
    time.map(|time| humantime::format_rfc3339_millis(time).to_string())
        .ok_or_else(|| "write a time ago (2h) or a UTC time (2027-01-02T09:00)".into())
}

struct Output {
    format: Format,
    to: BufWriter<io::StdoutLock<'static>>,
}

impl Output {
    fn new(format: Format) -> Result<Output, Failure> {
        let mut output = Output { format, to: BufWriter::new(io::stdout().lock()) };
        if format == Format::Csv {
            output.csv(COLUMNS.split(' ').map(String::from))?;
        }
        Ok(output)
    }

    fn write(&mut self, record: &Record) -> Result<(), Failure> {
        let line = match self.format {
            Format::Jsonl => log_line(record),
            Format::Csv => {
                let fields = serde_json::to_value(record)?;
                return self.csv(COLUMNS.split(' ').map(|column| cell(&fields[column])));
            }
            Format::Text => visible(&row(record)).into_owned(),
        };
        writeln!(self.to, "{line}").map_err(output_failed)
    }

    fn csv(&mut self, cells: impl Iterator<Item = String>) -> Result<(), Failure> {
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        writer.write_record(cells)?;
        self.to.write_all(&writer.into_inner()?).map_err(output_failed)
    }
}

fn row(record: &Record) -> String {
    let Record { time, profile, line, .. } = record;
    let Some(id) = record.id else {
        return format!(
            "{time} operator {profile}: {line}{}",
            record.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default()
        );
    };
    let (host, outcome) = (record.host.as_deref().unwrap_or("-"), record.outcome.unwrap_or(Outcome::Unknown));
    let exit = record.exit.filter(|_| outcome == Outcome::Done).map(|exit| format!(" {exit}")).unwrap_or_default();
    let by = record.approved_by.as_ref().map(|by| format!(", approved by {by}")).unwrap_or_default();
    format!("{time} {id} {profile} on {host} [{outcome}{exit}{by}] {line}")
}

/// A spreadsheet takes a cell that starts with `=`, `+`, `-` or `@` for a formula, and an id such as `12e4` for a number.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => visible(text).into_owned(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        number => return number.to_string(),
    };
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.parse::<f64>().is_ok() {
        format!("'{text}")
    } else {
        text
    }
}

#[derive(Deserialize)]
struct GateEntry {
    time: String,
    event: String,
    id: CallId,
    peer: String,
    mode: String,
    /// Absent if the gate does not know our signer.
    line: Option<String>,
    decision: Option<String>,
}

/// An id can be copied, so an entry counts as ours only if its line is the one that we recorded too.
fn reconcile(home: &Home, host: &str) -> Result<(), Failure> {
    let text: String = Broker::reach(home)?.ask(&Request::GateRecord { host: host.into() })?;
    let entries = text.lines().map(serde_json::from_str::<GateEntry>);
    let (entries, damaged): (Vec<_>, Vec<_>) = entries.partition(Result::is_ok);
    let entries: Vec<_> = entries.into_iter().flatten().filter(|entry| entry.event == "start").collect();
    let ids: HashSet<_> = entries.iter().map(|entry| entry.id).collect();
    let mut sent = HashMap::new();
    Lines::default().records(home, |record| {
        sent.extend(
            record.id.filter(|id| record.event == Event::Start && ids.contains(id)).map(|id| (id, record.line)),
        );
        Ok(())
    })?;
    // The gate cuts a long line that it refuses.
    let start = |line: &String| line.chars().take(1000).collect::<String>();
    let is_ours = |entry: &GateEntry| {
        sent.get(&entry.id).is_some_and(|ours| entry.line.as_ref().is_none_or(|line| start(line) == start(ours)))
    };
    entries
        .first()
        .iter()
        .try_for_each(|first| say(visible(&format!("the gate's record goes back to {}", first.time))))?;
    // What `doctor` tried was refused, and came over the connection of a call that we recorded.
    let of_doctor = entries.iter().filter(|entry| sent.get(&entry.id).is_some_and(|line| line == DOCTOR_LINE));
    let of_doctor: HashSet<_> = of_doctor.map(|entry| &entry.peer).collect();
    let is_attempt = |entry: &GateEntry| entry.decision.as_deref() == Some("refuse") && of_doctor.contains(&entry.peer);
    let strangers: Vec<_> = entries.iter().filter(|entry| !is_ours(entry) && !is_attempt(entry)).collect();
    for GateEntry { time, id, peer, mode, line, decision, .. } in &strangers {
        let line = line.as_deref().unwrap_or("(the line is shown once the server has this broker's signer)");
        say(visible(&format!("{time} {id} from {peer} [{mode}, {}] {line}", decision.as_deref().unwrap_or("-"))))?;
    }
    match (strangers.len(), damaged.len()) {
        (0, 0) => say(format!("all {} calls in the record of {host}'s gate were sent by this broker", entries.len())),
        (0, damaged) => Err(format!("{damaged} lines of the gate's record are damaged: look at it on the server").into()),
        (count, _) => Err(format!(
            "{count} of {} calls were not sent by this broker: if nobody else should use that account's gate, replace the login key with `corvid-admin host rotate`",
            entries.len()
        )
        .into()),
    }
}
