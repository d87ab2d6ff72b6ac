//! The start of the process, and the choice of mode.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use super::{link, oneshot, root};
use crate::core::wire::Ending;
use crate::core::wire::link::OPEN;
use crate::gate::options::Options;
use crate::gate::owners::Gate;
use crate::os;

/// Serves the connection that sshd forced to this program.
pub fn main(arguments: &[OsString]) -> ExitCode {
    let ending = match open(arguments) {
        Ok(gate) => serve(&gate),
        Err(reason) => Ending::not_started(reason),
    };

    let _ = io::stderr().write_all(ending.report("corvid-gate").as_bytes());
    ending.exit_code().into()
}

fn open(arguments: &[OsString]) -> io::Result<Gate> {
    let options = Options::parse(arguments).map_err(io::Error::other)?;

    os::prefer_as_oom_victim();
    // Commands run under the gate's own account, and must not reach its memory or descriptors.
    os::forbid_inspection()?;
    os::raise_file_limit()?;

    Gate::open(options)
}

fn serve(gate: &Gate) -> Ending {
    // The root stage's environment comes from the account, so no command is taken from it.
    if gate.accounts.is_root_stage() {
        return link::serve(gate);
    }

    let command = env::var_os("SSH_ORIGINAL_COMMAND").unwrap_or_default();
    match command.to_str().and_then(|text| text.strip_prefix(OPEN)) {
        Some(request) if request.ends_with(" root") => root::hand_over(gate),
        Some(_) => link::serve(gate),
        None => oneshot::serve(gate, command),
    }
}
