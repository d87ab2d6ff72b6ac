//! An SFTP server for scp, sftp and libraries, with the broker's file operations behind it.

mod calls;
mod failed;
mod open;
mod operations;
mod packets;
mod server;

use std::io::{self, Read, Write};

use russh_sftp::protocol::Packet;

use self::server::Server;
use super::remote::Remote;
use crate::core::line::Refusal;
use crate::core::wire::Ending;

pub fn check_subsystem(name: &str) -> Result<(), Refusal> {
    if name != "sftp" {
        return Err(Refusal::new(name, "the only subsystem is sftp"));
    }
    Ok(())
}

pub fn serve(
    remote: Remote,
    from: impl Read,
    to: impl Write,
    stderr: impl Write,
) -> Result<(), Ending> {
    answer_all(Server::new(remote), from, to, stderr)
        .map_err(|error| Ending::not_started(format!("the SFTP session broke off: {error}")))
}

fn answer_all(
    mut server: Server,
    mut from: impl Read,
    mut to: impl Write,
    mut stderr: impl Write,
) -> io::Result<()> {
    let mut last_said = String::new();

    while let Some(request) = packets::read(&mut from)? {
        let id = request.get_request_id();
        let answer = server.answer(request);
        let mut said = server.take_notices();

        // OpenSSH's clients print a failure's code and drop its message, so that goes to stderr.
        if let Err(failed) = &answer
            && !failed.is_routine
            && failed.message != last_said
        {
            said.push(format!("corvid-ssh: {}\n", failed.message));
            last_said.clone_from(&failed.message);
        }
        for text in said {
            let _ = stderr.write_all(text.as_bytes());
        }

        let reply = answer.unwrap_or_else(|failed| Packet::Status(failed.status(id)));
        packets::write(&mut to, reply)?;
    }
    Ok(())
}
