//! The command line's arguments as a request to the broker.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use super::args::{Arguments, Mode, usage};
use super::broker::{Call, Input};
use super::local_file;
use super::remote::Remote;
use crate::core::policy::file::Part;
use crate::core::wire::Ending;
use crate::core::wire::agent::{Ask, Destination, FileAction, Patience, Proposed};
use crate::os::PatientStdin;

pub const DEFAULT_PARALLEL: u16 = 64;
const MAX_PROPOSED_KEYS: u64 = 64 * 1024;

pub fn call(arguments: &Arguments) -> Result<Call, Ending> {
    let patience = patience(arguments);
    let line = arguments.command.join(" ");

    let mut input: Input = None;
    if !arguments.no_input {
        input = Some(Box::new(PatientStdin));
    }

    let ask = match arguments.mode {
        Mode::Run => Ask::Run {
            to: destination(arguments)?,
            line,
            only_reads: false,
            patience,
        },
        Mode::Each => Ask::Each {
            targets: destination(arguments)?.host,
            line,
            parallel: arguments.parallel.unwrap_or(DEFAULT_PARALLEL),
            patience,
        },
        Mode::Propose => Ask::Propose {
            to: destination(arguments)?,
            proposed: proposal(arguments)?,
            wait: arguments.wait.unwrap_or(0),
        },
        Mode::Explain => Ask::Explain {
            to: destination(arguments)?,
            line,
        },
        Mode::List => Ask::List {
            host: arguments.destination.clone(),
            program: arguments.command.first().cloned(),
            tag: arguments.tag.clone(),
        },
        Mode::Result(id) => Ask::Result { id, patience },
        Mode::Cancel(id) => Ask::Cancel { id },
        _ => {
            let (path, action) = file_action(arguments, &mut input)?;
            Ask::File {
                to: destination(arguments)?,
                path: path.clone(),
                action,
                patience,
            }
        }
    };
    Ok(Call {
        ask,
        task: arguments.task.clone(),
        input,
    })
}

pub fn remote(arguments: &Arguments) -> Result<Remote, Ending> {
    Ok(Remote {
        to: destination(arguments)?,
        task: arguments.task.clone(),
        patience: patience(arguments),
    })
}

pub fn destination(arguments: &Arguments) -> Result<Destination, Ending> {
    arguments
        .destination
        .clone()
        .ok_or_else(|| usage("a host is missing"))
}

/// A person waits for an approval. A program is given the call's id at once.
fn patience(arguments: &Arguments) -> Patience {
    let for_approval = match arguments.wait {
        Some(seconds) => seconds,
        None if is_for_a_person(arguments) => u32::MAX,
        None => 0,
    };
    Patience {
        for_approval,
        for_running: arguments.detach.then_some(0),
        peeks: false,
    }
}

fn is_for_a_person(arguments: &Arguments) -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal() && !arguments.json && !arguments.detach
}

fn proposal(arguments: &Arguments) -> Result<Proposed, Ending> {
    let class = arguments.class.as_deref();
    let template = match &arguments.command[..] {
        [] => Proposed::template(None, class, ""),
        [dash] if dash == "-" => {
            let keys = io::read_to_string(PatientStdin.take(MAX_PROPOSED_KEYS))
                .map_err(Ending::not_started)?;
            Proposed::template(None, class, &keys)
        }
        [run] => Proposed::template(Some(run), class, ""),
        _ => return Err(usage("put the template in quotes, as one argument")),
    };

    Ok(Proposed {
        template,
        settings: arguments.settings.clone(),
        reason: arguments.reason.clone(),
    })
}

/// The remote path, and what to do with it. For a put, `input` becomes the file.
fn file_action<'a>(
    arguments: &'a Arguments,
    input: &mut Input,
) -> Result<(&'a String, FileAction), Ending> {
    let mode = arguments.file_mode.clone();
    let overwrite = arguments.overwrite;

    match (arguments.mode, &arguments.command[..]) {
        (Mode::Ls, [path]) => Ok((path, FileAction::List)),
        (Mode::Stat, [path]) => Ok((path, FileAction::Stat { follow: false })),
        (Mode::Read, [path]) => {
            let part = arguments.part.unwrap_or(Part::Whole);
            Ok((path, FileAction::Read(part)))
        }
        (Mode::Get, [remote, local]) => {
            let into = local_file::destination(Path::new(local), remote)?;
            Ok((remote, FileAction::Get { into, overwrite }))
        }
        (Mode::Put, [local, remote]) => {
            let (from, content) = local_file::source(Path::new(local))?;
            *input = Some(Box::new(content));
            let action = FileAction::Put {
                from,
                mode,
                overwrite,
            };
            Ok((remote, action))
        }
        (Mode::Write, [path]) => Ok((path, FileAction::Write { mode, overwrite })),
        (Mode::Edit, [path]) => Ok((path, FileAction::Rewrite)),
        (Mode::Edit, [path, find, with]) => {
            let action = FileAction::Replace {
                find: find.clone(),
                with: with.clone(),
                count: arguments.count.unwrap_or(1),
            };
            Ok((path, action))
        }
        _ => Err(usage(
            "this file operation was given too few or too many arguments",
        )),
    }
}
