//! `corvid-admin audit`: reading, filtering and exporting the log.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::cli::{AuditArguments, AuditCommand, Format};
use super::filter::Filter;
use super::terminal::output_failed;
use super::verify;
use crate::line::visible;
use crate::sys::log_line;
use crate::wire::Outcome;
use crate::wire::audit::{self, Event, Record};
use crate::wire::home::Home;
use crate::wire::operator::Failure;

const COLUMNS: &str = "seq time event id profile task host line template class decision approved_by outcome exit reason \
    confinement stdin_bytes stdout_bytes stderr_bytes duration_ms";

pub fn run(home: &Home, arguments: AuditArguments) -> Result<(), Failure> {
    match &arguments.command {
        Some(AuditCommand::Verify { from }) => verify::run(home, *from),
        Some(AuditCommand::Reconcile { host }) => super::reconcile::run(home, host),
        None => {
            let output =
                Output::new(if arguments.json { Format::Jsonl } else { arguments.format }, io::stdout().lock())?;
            list(home, &arguments.filter, output, arguments.last, arguments.follow)
        }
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

    /// The records of the lines that are `wanted`.
    pub fn records(
        &mut self,
        home: &Home,
        wanted: impl Fn(&[u8]) -> bool,
        mut each: impl FnMut(Record) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.read(home, |path, line| {
            if !wanted(line) {
                return Ok(());
            }
            each(serde_json::from_slice(line).map_err(|error| {
                format!("{} has a damaged record ({error}): run `corvid-admin audit verify`", path.display())
            })?)
        })
    }
}

/// One row for each call: its `end` line, or its last line if it has not ended.
pub fn list(
    home: &Home,
    filter: &Filter,
    mut output: Output<impl Write>,
    last: Option<usize>,
    follow: bool,
) -> Result<(), Failure> {
    let (mut lines, mut newest, mut unfinished) = (Lines::default(), VecDeque::new(), HashMap::new());
    let (sieve, last) = (filter.sieve_of_calls(), last.or(follow.then_some(10)));
    let (passes, wanted) = (|line: &[u8]| sieve.passes(line), |record: &Record| filter.matches(record));
    let mut keep = |record: Record| match last {
        _ if !wanted(&record) => Ok(()),
        None => output.write(&record),
        Some(last) => {
            newest.push_back(record);
            newest.drain(..newest.len().saturating_sub(last));
            Ok(())
        }
    };
    lines.records(home, passes, |record| {
        record.id.map(|id| unfinished.remove(&id));
        if ![Event::Wait, Event::Start].contains(&record.event) {
            return keep(record);
        }
        unfinished.extend(record.id.map(|id| (id, record)));
        Ok(())
    })?;
    let unfinished: BTreeMap<_, _> = unfinished.into_values().map(|record| (record.seq, record)).collect();
    unfinished.into_values().try_for_each(|record| keep(as_row(record)))?;
    newest.iter().try_for_each(|record| output.write(record))?;
    loop {
        output.to.flush().map_err(output_failed)?;
        if !follow {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(200));
        lines.records(home, passes, |record| {
            if record.event != Event::Start && wanted(&record) { output.write(&record) } else { Ok(()) }
        })?;
    }
}

/// A call that has started and has no end on record shows as unknown.
pub fn as_row(record: Record) -> Record {
    Record { outcome: record.outcome.or((record.event == Event::Start).then_some(Outcome::Unknown)), ..record }
}

pub struct Output<W: Write> {
    format: Format,
    to: BufWriter<W>,
}

impl<W: Write> Output<W> {
    pub fn new(format: Format, to: W) -> Result<Self, Failure> {
        let mut output = Output { format, to: BufWriter::with_capacity(1 << 16, to) };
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
