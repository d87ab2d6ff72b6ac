//! Printing. Whatever is printed is text: no agent's or server's words can steer the terminal.

use std::io::{self, Write};

use serde::Serialize;

use crate::admin::error::Error;
use crate::core::line::visible;
use crate::core::wire::operator::Done;
use crate::os::log_line;

pub fn show(done: &Done) -> Result<(), Error> {
    for message in &done.messages {
        say(message)?;
    }
    Ok(())
}

pub fn json(value: &impl Serialize) -> Result<(), Error> {
    say(log_line(value))
}

pub fn table(rows: &[Vec<String>]) -> Result<(), Error> {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| visible(cell)).collect())
        .collect();

    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        for (cell, width) in row.iter().zip(&mut widths) {
            *width = cell.chars().count().max(*width);
        }
    }

    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line += &format!("{cell:width$}  ");
        }
        say(line.trim_end())?;
    }
    Ok(())
}

pub fn say(message: impl AsRef<str>) -> Result<(), Error> {
    writeln!(io::stdout(), "{}", text(message.as_ref())).map_err(output_failed)
}

/// Keeps line breaks, so a value that must stay on its line goes through [`visible`] first.
pub fn text(message: &str) -> String {
    let lines: Vec<_> = message
        .split('\n')
        .map(|line| visible(&line.replace('\t', "    ")).into_owned())
        .collect();
    lines.join("\n")
}

pub fn output_failed(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        return Error::Silent;
    }
    Error::Message(format!("cannot write the output: {error}"))
}
