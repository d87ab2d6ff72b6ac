//! `corvid-admin audit`.

use std::io;

use super::export::{Export, Format};
use super::{list, reconcile, verify};
use crate::admin::broker::Broker;
use crate::admin::cli::{AuditArguments, AuditCommand};
use crate::admin::error::Error;
use crate::admin::terminal::say;
use crate::core::wire::operator::Request;
use crate::local::home::Home;

/// How many rows `--follow` starts with, without `--last`.
const ROWS_BEFORE_FOLLOWING: usize = 10;

pub fn run(home: &Home, arguments: &AuditArguments) -> Result<(), Error> {
    match &arguments.command {
        Some(AuditCommand::Verify { from }) => {
            let (key, head) = Broker::reach(home)?.ask(&Request::AuditHead)?;
            say(verify::verify(home, key, &head, *from)?)
        }
        Some(AuditCommand::Reconcile { host }) => reconcile::run(home, host),
        None => show_rows(home, arguments),
    }
}

fn show_rows(home: &Home, arguments: &AuditArguments) -> Result<(), Error> {
    let format = if arguments.json {
        Format::Jsonl
    } else {
        arguments.format
    };
    let export = Export::new(format, io::stdout().lock())?;
    let selection = &arguments.selection;

    if arguments.follow {
        let count = arguments.last.unwrap_or(ROWS_BEFORE_FOLLOWING);
        return list::follow(home, selection, count, export);
    }
    match arguments.last {
        Some(count) => list::write_newest(home, selection, count, export),
        None => list::write_all(home, selection, export),
    }
}
