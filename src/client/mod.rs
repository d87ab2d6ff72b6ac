//! `corvid-ssh`: what the agent runs in place of ssh. It is not trusted, and it decides nothing.

mod args;
mod broker;
mod present;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use self::args::{Arguments, Mode};
use self::present::{Json, Present, Terminal};
use crate::wire::Ending;
use crate::wire::agent::{Ask, Patience};

pub fn main() -> ExitCode {
    let words: Result<Vec<_>, _> = std::env::args_os().skip(1).map(|word| word.into_string()).collect();
    let not_text = |_| Ending::not_started("an argument is not UTF-8: use a wildcard for the bytes that are not");
    let mut arguments = Arguments::default();
    let ask = words.map_err(not_text).and_then(|words| arguments.parse(&words)).and_then(|()| request(&arguments));
    let input = (!arguments.no_input).then(|| Box::new(io::stdin()) as Box<dyn io::Read + Send>);
    let task = arguments.task.clone();
    let exit = match ask {
        Ok(None) => 0,
        Ok(Some(ask)) if arguments.json => Json::default().run(ask, task, input),
        Ok(Some(ask)) => Terminal::default().run(ask, task, input),
        Err(ending) if arguments.json => Json::default().finish(None, &ending),
        Err(ending) => Terminal::default().finish(None, &ending),
    };
    ExitCode::from(exit)
}

/// None if the answer needs no broker, and has been printed.
fn request(arguments: &Arguments) -> Result<Option<Ask>, Ending> {
    let at_terminal =
        || io::stdin().is_terminal() && io::stderr().is_terminal() && !arguments.json && !arguments.detach;
    let for_approval = arguments.wait.unwrap_or_else(|| if at_terminal() { u32::MAX } else { 0 });
    let patience = Patience { for_approval, for_running: arguments.detach.then_some(0) };
    let (host, line) = (arguments.destination.clone(), arguments.command.join(" "));
    let to = || host.clone().ok_or_else(|| args::usage("a host is missing"));
    let print = |text: &str| io::stdout().write_all(text.as_bytes()).map(|()| None).map_err(Ending::not_started);
    Ok(Some(match arguments.mode {
        Mode::Help => return print(args::USAGE),
        Mode::Version => return print(&format!("corvid-ssh {}\n", env!("CARGO_PKG_VERSION"))),
        Mode::Run => Ask::Run { to: to()?, line, patience },
        Mode::Explain => Ask::Explain { to: to()?, line },
        Mode::List => Ask::List { host, program: arguments.command.first().cloned(), tag: arguments.tag.clone() },
        Mode::Result(id) => Ask::Result { id, patience },
        Mode::Cancel(id) => Ask::Cancel { id },
    }))
}
