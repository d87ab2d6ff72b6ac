//! `corvid-ssh`: what the agent runs in place of ssh. It is not trusted, and it decides nothing.

mod args;
mod broker;
mod files;
mod fleet;
mod mcp;
mod present;
mod proxy;
mod sftp;
mod ssh_config;

use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use self::args::{Arguments, Mode};
use self::broker::{Connection, Input};
use self::present::{Json, Present, Terminal};
use crate::core::policy::file::Part;
use crate::core::wire::Ending;
use crate::core::wire::agent::{Ask, Destination, FileAction, Patience, Proposed};

const DEFAULT_PARALLEL: u16 = 64;

/// What all the calls of one SSH or SFTP session share.
#[derive(Clone)]
struct Remote {
    to: Destination,
    task: Option<String>,
    patience: Patience,
}

pub fn main() -> ExitCode {
    let words: Result<Vec<_>, _> = std::env::args_os()
        .skip(1)
        .map(|word| word.into_string())
        .collect();
    let mut arguments = Arguments::default();
    let parsed = words
        .map_err(|_| not_text())
        .and_then(|words| arguments.parse(&words));
    ExitCode::from(if arguments.json {
        run(Json::default(), parsed, &arguments)
    } else {
        run(Terminal::default(), parsed, &arguments)
    })
}

fn not_text() -> Ending {
    Ending::not_started("an argument is not UTF-8: use a wildcard for the bytes that are not")
}

fn run(mut shown: impl Present, parsed: Result<(), Ending>, arguments: &Arguments) -> u8 {
    let mut input = (!arguments.no_input).then(|| Box::new(crate::os::PatientStdin) as _);
    let answer = parsed
        .and_then(|()| request(arguments, &mut input))
        .and_then(|ask| {
            let perform = |ask| {
                Ok(files::perform(
                    Connection::open()?,
                    (ask, arguments.task.clone(), input),
                    &mut shown,
                ))
            };
            ask.map(perform).transpose()
        });
    match answer {
        Ok(Some((id, ending))) => shown.finish(id, &ending),
        Ok(None) => 0,
        Err(ending) => shown.finish(None, &ending),
    }
}

/// For the fronts that serve several calls at once. Each call has a thread, and that is not waited for at the end.
fn block_on<T>(serve: impl Future<Output = Result<T, Ending>>) -> Result<T, Ending> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Ending::not_started)?;
    let served = runtime.block_on(serve);
    runtime.shutdown_background();
    served
}

/// None if the arguments name no single request, and have been served here. For a put, `input` becomes the file.
fn request(arguments: &Arguments, input: &mut Input) -> Result<Option<Ask>, Ending> {
    let at_terminal = || {
        io::stdin().is_terminal()
            && io::stderr().is_terminal()
            && !arguments.json
            && !arguments.detach
    };
    let for_approval = arguments
        .wait
        .unwrap_or_else(|| if at_terminal() { u32::MAX } else { 0 });
    let patience = Patience {
        for_approval,
        for_running: arguments.detach.then_some(0),
        peeks: false,
    };
    let (host, line) = (arguments.destination.clone(), arguments.command.join(" "));
    let to = || host.clone().ok_or_else(|| args::usage("a host is missing"));
    let remote = || {
        Ok::<_, Ending>(Remote {
            to: to()?,
            task: arguments.task.clone(),
            patience,
        })
    };
    let print = |text: &str| {
        io::stdout()
            .write_all(text.as_bytes())
            .map(|()| None)
            .map_err(Ending::not_started)
    };
    Ok(Some(match arguments.mode {
        Mode::Help => return print(args::USAGE),
        Mode::Version => return print(&format!("corvid-ssh {}\n", env!("CARGO_PKG_VERSION"))),
        Mode::Settings => return print(&ssh_config::settings(to()?)),
        Mode::SshConfig => return print(&ssh_config::include()?),
        Mode::Mcp => return block_on(mcp::serve(arguments)).map(|()| None),
        Mode::Proxy => return block_on(proxy::serve(remote()?)).map(|()| None),
        Mode::Subsystem => {
            sftp::check_subsystem(&line)?;
            return sftp::serve(
                remote()?,
                io::BufReader::new(crate::os::PatientStdin),
                io::stdout().lock(),
                io::stderr(),
            )
            .map(|()| None);
        }
        Mode::Run => Ask::Run {
            to: to()?,
            line,
            only_reads: false,
            patience,
        },
        Mode::Each => Ask::Each {
            targets: to()?.host,
            line,
            parallel: arguments.parallel.unwrap_or(DEFAULT_PARALLEL),
            patience,
        },
        Mode::Propose => Ask::Propose {
            to: to()?,
            proposed: proposal(arguments)?,
        },
        Mode::Explain => Ask::Explain { to: to()?, line },
        Mode::List => Ask::List {
            host,
            program: arguments.command.first().cloned(),
            tag: arguments.tag.clone(),
        },
        Mode::Result(id) => Ask::Result { id, patience },
        Mode::Cancel(id) => Ask::Cancel { id },
        _ => {
            let (path, action) = file_action(arguments, input)?;
            Ask::File {
                to: to()?,
                path: path.clone(),
                action,
                patience,
            }
        }
    }))
}

fn proposal(
    Arguments {
        command,
        class,
        settings,
        reason,
        ..
    }: &Arguments,
) -> Result<Proposed, Ending> {
    let (run, keys) = match &command[..] {
        [dash] if dash == "-" => (
            None,
            io::read_to_string(crate::os::PatientStdin.take(64 * 1024))
                .map_err(Ending::not_started)?,
        ),
        [] | [_] => (command.first().map(String::as_str), String::new()),
        _ => return Err(args::usage("put the template in quotes, as one argument")),
    };
    Ok(Proposed {
        template: Proposed::template(run, class.as_deref(), &keys),
        settings: settings.clone(),
        reason: reason.clone(),
    })
}

fn file_action<'a>(
    arguments: &'a Arguments,
    input: &mut Input,
) -> Result<(&'a String, FileAction), Ending> {
    let (mode, overwrite) = (arguments.file_mode.clone(), arguments.overwrite);
    Ok(match (arguments.mode, &arguments.command[..]) {
        (Mode::Ls, [path]) => (path, FileAction::List),
        (Mode::Stat, [path]) => (path, FileAction::Stat { follow: false }),
        (Mode::Read, [path]) => (
            path,
            FileAction::Read(arguments.part.unwrap_or(Part::Whole)),
        ),
        (Mode::Get, [remote, local]) => (
            remote,
            FileAction::Get {
                into: files::destination(Path::new(local), remote)?,
                overwrite,
            },
        ),
        (Mode::Put, [local, remote]) => {
            let from;
            (from, *input) = files::source(Path::new(local))?;
            (
                remote,
                FileAction::Put {
                    from,
                    mode,
                    overwrite,
                },
            )
        }
        (Mode::Write, [path]) => (path, FileAction::Write { mode, overwrite }),
        (Mode::Edit, [path]) => (path, FileAction::Rewrite),
        (Mode::Edit, [path, find, with]) => (
            path,
            FileAction::Replace {
                find: find.clone(),
                with: with.clone(),
                count: arguments.count.unwrap_or(1),
            },
        ),
        _ => {
            return Err(args::usage(
                "this file operation was given too few or too many arguments",
            ));
        }
    })
}
