//! `corvid-ssh`: what the agent runs in place of ssh. It is not trusted, and it decides nothing.
//!
//! The command line, `mcp`, `proxy` and `sftp` are four fronts that send the same requests.

mod args;
mod broker;
mod local_file;
mod mcp;
mod present;
mod proxy;
mod receive;
mod remote;
mod request;
mod sftp;
mod ssh_config;
mod transfer;

use std::env;
use std::io::{self, BufReader, Write};
use std::process::ExitCode;

use self::args::{Arguments, Mode};
use self::broker::Connection;
use self::present::{Json, Present, Terminal};
use self::receive::Ended;
use crate::core::wire::Ending;
use crate::os::PatientStdin;

pub fn main() -> ExitCode {
    let mut arguments = Arguments::default();
    let parsed = words().and_then(|words| arguments.parse(&words));

    let status = if arguments.json {
        run(Json::default(), parsed, &arguments)
    } else {
        run(Terminal::default(), parsed, &arguments)
    };
    ExitCode::from(status)
}

fn words() -> Result<Vec<String>, Ending> {
    let words = env::args_os().skip(1);
    words
        .map(|word| word.into_string().map_err(|_| args::not_text()))
        .collect()
}

fn run(mut shown: impl Present, parsed: Result<(), Ending>, arguments: &Arguments) -> u8 {
    if let Err(ending) = parsed {
        return shown.finish(ending.into());
    }

    let served = match arguments.mode {
        Mode::Help => print(args::USAGE),
        Mode::Version => print(&format!("corvid-ssh {}\n", env!("CARGO_PKG_VERSION"))),
        Mode::Settings => print_settings(arguments),
        Mode::SshConfig => print_ssh_config(),
        Mode::Mcp => block_on(mcp::serve(arguments)),
        Mode::Proxy => serve_proxy(arguments),
        Mode::Subsystem => serve_sftp(arguments),
        _ => {
            let ended = send(arguments, &mut shown).unwrap_or_else(Ended::from);
            return shown.finish(ended);
        }
    };

    match served {
        Ok(()) => 0,
        Err(ending) => shown.finish(ending.into()),
    }
}

fn send(arguments: &Arguments, shown: &mut impl Present) -> Result<Ended, Ending> {
    let call = request::call(arguments)?;
    let connection = Connection::open()?;
    Ok(transfer::perform(connection, call, shown))
}

fn print_settings(arguments: &Arguments) -> Result<(), Ending> {
    print(&ssh_config::settings(request::destination(arguments)?))
}

fn print_ssh_config() -> Result<(), Ending> {
    print(&ssh_config::include()?)
}

fn print(text: &str) -> Result<(), Ending> {
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Ending::not_started)
}

fn serve_proxy(arguments: &Arguments) -> Result<(), Ending> {
    block_on(proxy::serve(request::remote(arguments)?))
}

fn serve_sftp(arguments: &Arguments) -> Result<(), Ending> {
    sftp::check_subsystem(&arguments.command.join(" "))?;
    let remote = request::remote(arguments)?;
    sftp::serve(
        remote,
        BufReader::new(PatientStdin),
        io::stdout().lock(),
        io::stderr(),
    )
}

/// For the fronts that serve several calls at once. Each call has a thread, and that is not waited
/// for at the end.
fn block_on(serve: impl Future<Output = Result<(), Ending>>) -> Result<(), Ending> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Ending::not_started)?;

    let served = runtime.block_on(serve);
    runtime.shutdown_background();
    served
}
