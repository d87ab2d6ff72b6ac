//! Writing rows of the log as text, JSON lines or CSV.

use std::io::{BufWriter, Write};

use clap::ValueEnum;
use csv::{QuoteStyle, WriterBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::admin::error::Error;
use crate::admin::terminal::output_failed;
use crate::core::line::visible;
use crate::core::wire::Outcome;
use crate::core::wire::audit::Record;
use crate::os::log_line;

const COLUMNS: [&str; 20] = [
    "seq",
    "time",
    "event",
    "id",
    "profile",
    "task",
    "host",
    "line",
    "template",
    "class",
    "decision",
    "approved_by",
    "outcome",
    "exit",
    "reason",
    "confinement",
    "stdin_bytes",
    "stdout_bytes",
    "stderr_bytes",
    "duration_ms",
];

/// A spreadsheet runs a cell that starts with one of these as a formula.
#[rustfmt::skip]
const FORMULA_STARTS: [char; 4] = [
    '=',
    '+',
    '-',
    '@',
];

#[derive(Clone, Copy, PartialEq, ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Text,
    Jsonl,
    Csv,
}

pub struct Export<W: Write> {
    format: Format,
    to: BufWriter<W>,
}

impl<W: Write> Export<W> {
    pub fn new(format: Format, to: W) -> Result<Self, Error> {
        let mut export = Export {
            format,
            to: BufWriter::with_capacity(1 << 16, to),
        };
        if format == Format::Csv {
            export.write_csv(COLUMNS.map(String::from))?;
        }
        Ok(export)
    }

    /// A record holds an agent's words, so each format escapes what could steer a terminal.
    pub fn write(&mut self, record: &Record) -> Result<(), Error> {
        match self.format {
            Format::Text => self.write_line(&visible(&as_text(record))),
            Format::Jsonl => self.write_line(&log_line(record)),
            Format::Csv => {
                let fields = serde_json::to_value(record)?;
                self.write_csv(COLUMNS.map(|column| cell(&fields[column])))
            }
        }
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        self.to.flush().map_err(output_failed)
    }

    fn write_line(&mut self, line: &str) -> Result<(), Error> {
        writeln!(self.to, "{line}").map_err(output_failed)
    }

    fn write_csv(&mut self, cells: [String; COLUMNS.len()]) -> Result<(), Error> {
        let mut writer = WriterBuilder::new()
            .quote_style(QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        writer.write_record(cells)?;

        let line = writer.into_inner()?;
        self.to.write_all(&line).map_err(output_failed)
    }
}

fn as_text(record: &Record) -> String {
    let time = &record.time;
    let profile = &record.profile;
    let line = &record.line;

    let Some(id) = record.id else {
        return match &record.reason {
            Some(reason) => format!("{time} operator {profile}: {line} ({reason})"),
            None => format!("{time} operator {profile}: {line}"),
        };
    };

    let outcome = record.outcome.unwrap_or(Outcome::Unknown);
    let mut ending = outcome.to_string();
    if outcome == Outcome::Done
        && let Some(exit) = record.exit
    {
        ending += &format!(" {exit}");
    }
    if let Some(approver) = &record.approved_by {
        ending += &format!(", approved by {approver}");
    }

    let host = record.host.as_deref().unwrap_or("-");
    format!("{time} {id} {profile} on {host} [{ending}] {line}")
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text_cell(visible(text).into_owned()),
        Value::Array(items) => {
            let words: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            text_cell(words.join(" "))
        }
        number => number.to_string(),
    }
}

/// A quote before it keeps a spreadsheet from taking it for a formula, or an id such as `12e4` for
/// a number.
fn text_cell(text: String) -> String {
    if text.trim_start().starts_with(FORMULA_STARTS) || text.parse::<f64>().is_ok() {
        return format!("'{text}");
    }
    text
}
