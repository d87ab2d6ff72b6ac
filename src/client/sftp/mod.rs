//! An SFTP server for scp, sftp and libraries, with the broker's file operations behind it.

mod open;
mod server;

use std::io::{self, Read, Write};

use bytes::Bytes;
use russh_sftp::protocol::{Packet, Status, StatusCode};

use self::server::Server;
use super::Remote;
use crate::core::line::Refusal;
use crate::core::wire::Ending;

/// As in OpenSSH.
const MAX_PACKET: usize = 256 * 1024;

/// Why a request failed. `is_routine` is for what the code alone tells, such as a missing file.
struct Failed {
    code: StatusCode,
    message: String,
    is_routine: bool,
}

pub fn check_subsystem(name: &str) -> Result<(), Refusal> {
    if name == "sftp" {
        Ok(())
    } else {
        Err(Refusal::new(name, "the only subsystem is sftp"))
    }
}

/// OpenSSH's clients print a failure's code and drop its message, so that goes to `stderr` too.
pub fn serve(
    remote: Remote,
    mut from: impl Read,
    mut to: impl Write,
    mut stderr: impl Write,
) -> Result<(), Ending> {
    let (mut server, mut last_said) = (Server::new(remote), String::new());
    let mut run = || {
        while let Some(request) = read_packet(&mut from)? {
            let id = request.get_request_id();
            let reply = server.answer(request).unwrap_or_else(
                |Failed {
                     code,
                     message,
                     is_routine,
                 }| {
                    if !is_routine && message != last_said {
                        server.said.push(format!("corvid-ssh: {message}\n"));
                        last_said.clone_from(&message);
                    }
                    Packet::Status(Status {
                        id,
                        status_code: code,
                        error_message: message,
                        language_tag: String::new(),
                    })
                },
            );
            server
                .said
                .drain(..)
                .for_each(|text| drop(stderr.write_all(text.as_bytes())));
            to.write_all(&Bytes::try_from(reply).map_err(io::Error::other)?)?;
            to.flush()?;
        }
        io::Result::Ok(())
    };
    run().map_err(|error| Ending::not_started(format!("the SFTP session broke off: {error}")))
}

fn read_packet(from: &mut impl Read) -> io::Result<Option<Packet>> {
    let mut header = [0; 4];
    if from.read(&mut header[..1])? == 0 {
        return Ok(None);
    }
    from.read_exact(&mut header[1..])?;
    let length = u32::from_be_bytes(header) as usize;
    if length > MAX_PACKET {
        return Err(io::Error::other(format!(
            "a packet of {length} bytes is over the limit of {MAX_PACKET}"
        )));
    }
    let mut body = vec![0; length];
    from.read_exact(&mut body)?;
    Packet::try_from(&mut Bytes::from(body))
        .map(Some)
        .map_err(io::Error::other)
}

impl Failed {
    fn new(code: StatusCode, message: impl Into<String>) -> Failed {
        let is_routine = matches!(code, StatusCode::Eof | StatusCode::NoSuchFile);
        Failed {
            code,
            message: message.into(),
            is_routine,
        }
    }
}

impl From<io::Error> for Failed {
    fn from(error: io::Error) -> Failed {
        Failed::new(
            StatusCode::Failure,
            format!(
                "cannot keep the file in {}: {error}",
                std::env::temp_dir().display()
            ),
        )
    }
}

impl From<Refusal> for Failed {
    fn from(refusal: Refusal) -> Failed {
        Failed::new(StatusCode::PermissionDenied, refusal.to_string())
    }
}
