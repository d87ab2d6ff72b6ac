//! `corvid-admin audit`: reading, filtering and exporting the log.

use std::collections::{BTreeMap, HashMap};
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
use crate::core::line::visible;
use crate::core::wire::Outcome;
use crate::core::wire::audit::{Event, Record};
use crate::core::wire::operator::Failure;
use crate::local::home::Home;
use crate::os::log_line;

const COLUMNS: &str = "seq time event id profile task host line template class decision approved_by outcome exit reason \
    confinement stdin_bytes stdout_bytes stderr_bytes duration_ms";

pub fn run(home: &Home, arguments: AuditArguments) -> Result<(), Failure> {
    match &arguments.command {
        Some(AuditCommand::Verify { from }) => verify::run(home, *from),
        Some(AuditCommand::Reconcile { host }) => super::reconcile::run(home, host),
        None => {
            let output = Output::new(
                if arguments.json {
                    Format::Jsonl
                } else {
                    arguments.format
                },
                io::stdout().lock(),
            )?;
            list(
                home,
                &arguments.filter,
                output,
                arguments.last,
                arguments.follow,
            )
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
    /// Starts at the first whole line of the log's last `bytes`. True if that is the whole log.
    fn from_end(home: &Home, mut bytes: u64) -> io::Result<(Lines, bool)> {
        let mut read = HashMap::new();
        for path in crate::local::audit_log::files(&home.state)?.iter().rev() {
            let mut file = BufReader::new(File::open(path)?);
            let found = file.get_ref().metadata()?;
            let mut offset = found.len().saturating_sub(bytes);
            bytes = bytes.saturating_sub(found.len());
            if offset > 0 {
                offset =
                    file.seek(io::SeekFrom::Start(offset - 1))? + file.skip_until(b'\n')? as u64;
            }
            read.insert(found.ino(), offset);
        }
        Ok((Lines { read }, bytes > 0))
    }

    pub fn read(
        &mut self,
        home: &Home,
        mut each: impl FnMut(&Path, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let unreadable = |error| unreadable(home, error);
        let mut line = Vec::new();
        for path in crate::local::audit_log::files(&home.state).map_err(unreadable)? {
            let mut file =
                BufReader::with_capacity(1 << 20, File::open(&path).map_err(unreadable)?);
            let offset = self
                .read
                .entry(file.get_ref().metadata()?.ino())
                .or_default();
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
            match serde_json::from_slice(line) {
                Ok(record) => each(record),
                // The rest of the log is still worth having.
                Err(error) => {
                    let advice = "run `corvid-admin audit verify`";
                    eprintln!(
                        "corvid-admin: {} has a damaged record, which is left out ({error}): {advice}",
                        path.display()
                    );
                    Ok(())
                }
            }
        })
    }
}

fn unreadable(home: &Home, error: io::Error) -> String {
    format!(
        "cannot read the audit log in {}: {error}",
        home.state.display()
    )
}

/// One row for each call: its `end` line, or its last line if it has not ended.
fn rows(
    home: &Home,
    lines: &mut Lines,
    filter: &Filter,
    mut each: impl FnMut(Record) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (sieve, mut unfinished) = (filter.sieve_of_rows(), HashMap::new());
    let mut keep = |record| {
        if filter.matches(&record) {
            each(record)
        } else {
            Ok(())
        }
    };
    lines.records(
        home,
        |line| sieve.passes(line),
        |record| {
            record.id.map(|id| unfinished.remove(&id));
            if ![Event::Wait, Event::Start].contains(&record.event) {
                return keep(record);
            }
            unfinished.extend(record.id.map(|id| (id, record)));
            Ok(())
        },
    )?;
    let unfinished: BTreeMap<_, _> = unfinished
        .into_values()
        .map(|record| (record.seq, record))
        .collect();
    unfinished
        .into_values()
        .try_for_each(|record| keep(as_row(record)))
}

/// The newest `count` rows, from no more of the log than it takes to find them.
fn newest(home: &Home, filter: &Filter, count: usize) -> Result<(Lines, Vec<Record>), Failure> {
    let mut bytes = 1 << 20;
    loop {
        let (mut lines, is_whole) =
            Lines::from_end(home, bytes).map_err(|error| unreadable(home, error))?;
        let mut newest = BTreeMap::new();
        rows(home, &mut lines, filter, |record| {
            newest.insert((record.seq, record.time.clone()), record);
            if newest.len() > count {
                newest.pop_first();
            }
            Ok(())
        })?;
        if is_whole || newest.len() == count {
            return Ok((lines, newest.into_values().collect()));
        }
        bytes = bytes.saturating_mul(16);
    }
}

pub fn list(
    home: &Home,
    filter: &Filter,
    mut output: Output<impl Write>,
    last: Option<usize>,
    follow: bool,
) -> Result<(), Failure> {
    let mut lines = Lines::default();
    if let Some(count) = last.or(follow.then_some(10)) {
        let found;
        (lines, found) = newest(home, filter, count)?;
        found.iter().try_for_each(|record| output.write(record))?;
    } else {
        rows(home, &mut lines, filter, |record| output.write(&record))?;
    }
    let sieve = filter.sieve_of_rows();
    let (passes, wanted) = (
        |line: &[u8]| sieve.passes(line),
        |record: &Record| filter.matches(record),
    );
    loop {
        output.to.flush().map_err(output_failed)?;
        if !follow {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(200));
        lines.records(home, passes, |record| {
            if record.event != Event::Start && wanted(&record) {
                output.write(&record)
            } else {
                Ok(())
            }
        })?;
    }
}

/// A call that has started and has no end on record shows as unknown.
pub fn as_row(record: Record) -> Record {
    Record {
        outcome: record
            .outcome
            .or((record.event == Event::Start).then_some(Outcome::Unknown)),
        ..record
    }
}

pub struct Output<W: Write> {
    format: Format,
    to: BufWriter<W>,
}

impl<W: Write> Output<W> {
    pub fn new(format: Format, to: W) -> Result<Self, Failure> {
        let mut output = Output {
            format,
            to: BufWriter::with_capacity(1 << 16, to),
        };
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
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        writer.write_record(cells)?;
        self.to
            .write_all(&writer.into_inner()?)
            .map_err(output_failed)
    }
}

fn row(record: &Record) -> String {
    let Record {
        time,
        profile,
        line,
        ..
    } = record;
    let Some(id) = record.id else {
        return format!(
            "{time} operator {profile}: {line}{}",
            record
                .reason
                .as_ref()
                .map(|reason| format!(" ({reason})"))
                .unwrap_or_default()
        );
    };
    let (host, outcome) = (
        record.host.as_deref().unwrap_or("-"),
        record.outcome.unwrap_or(Outcome::Unknown),
    );
    let exit = record
        .exit
        .filter(|_| outcome == Outcome::Done)
        .map(|exit| format!(" {exit}"))
        .unwrap_or_default();
    let by = record
        .approved_by
        .as_ref()
        .map(|by| format!(", approved by {by}"))
        .unwrap_or_default();
    format!("{time} {id} {profile} on {host} [{outcome}{exit}{by}] {line}")
}

/// A spreadsheet takes a cell that starts with `=`, `+`, `-` or `@` for a formula, and an id such as `12e4` for a number.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => visible(text).into_owned(),
        Value::Array(items) => items
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" "),
        number => return number.to_string(),
    };
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.parse::<f64>().is_ok() {
        format!("'{text}")
    } else {
        text
    }
}
