//! Calls to the broker on an SFTP client's behalf, and their endings as SFTP's codes.

use std::io::{self, Write};

use russh_sftp::protocol::StatusCode;

use super::failed::Failed;
use crate::client::broker::{self, Call, Input};
use crate::client::receive::Receiver;
use crate::client::remote::Remote;
use crate::core::line::{quote_all, visible};
use crate::core::wire::agent::FileAction;
use crate::core::wire::entry::VERIFIED;
use crate::core::wire::{Ending, Failure, Outcome, Stream};

pub struct Calls {
    remote: Remote,
    /// Text for the client's stderr.
    pub notices: Vec<String>,
}

struct Sink<'a> {
    stdout: &'a mut dyn Write,
    stderr: Vec<u8>,
}

impl Calls {
    pub fn new(remote: Remote) -> Calls {
        Calls {
            remote,
            notices: Vec::new(),
        }
    }

    pub fn run(&mut self, words: &[&str]) -> Result<(), Failed> {
        self.output_of(words)?;
        Ok(())
    }

    /// What a command printed, without its last newline. Each word is quoted, so a client's path
    /// stays one word.
    pub fn output_of(&mut self, words: &[&str]) -> Result<String, Failed> {
        let mut printed = Vec::new();
        self.send(self.remote.run(quote_all(words), None), &mut printed)?;

        let printed = printed.strip_suffix(b"\n").unwrap_or(&printed);
        Ok(String::from_utf8_lossy(printed).into())
    }

    pub fn file(
        &mut self,
        path: &str,
        action: FileAction,
        input: Input,
        into: &mut dyn Write,
    ) -> Result<(), Failed> {
        self.send(self.remote.file(path, action, input), into)
    }

    fn send(&mut self, call: Call, stdout: &mut dyn Write) -> Result<(), Failed> {
        let mut sink = Sink {
            stdout,
            stderr: Vec::new(),
        };
        let mut ending = broker::send(call, &mut sink);

        // The message goes in the reply, and scp says nothing of a file that has arrived.
        let message = ending.message.take();
        ending
            .notices
            .retain(|notice| !notice.starts_with(VERIFIED));
        self.notices.push(ending.report("corvid-ssh"));

        if ending.exit_code() == 0 {
            return Ok(());
        }

        // These may be a server's words, on their way to a terminal.
        let message =
            message.unwrap_or_else(|| String::from_utf8_lossy(&sink.stderr).trim().into());
        let lines: Vec<_> = message.lines().map(visible).collect();
        Err(Failed::new(code_of(&ending), lines.join("\n")))
    }
}

fn code_of(ending: &Ending) -> StatusCode {
    match (ending.outcome, ending.failure) {
        (Outcome::Done, Some(Failure::NotFound)) => StatusCode::NoSuchFile,
        (Outcome::Done, Some(Failure::PermissionDenied)) => StatusCode::PermissionDenied,
        (Outcome::Refused | Outcome::Denied, _) => StatusCode::PermissionDenied,
        _ => StatusCode::Failure,
    }
}

impl Receiver for Sink<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match stream {
            Stream::Stdout => self.stdout.write_all(bytes),
            Stream::Stderr => self.stderr.write_all(bytes),
        }
    }
}
