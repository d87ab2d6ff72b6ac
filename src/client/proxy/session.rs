//! One SSH session: a command, or SFTP, from its request to its exit status.

use std::io::Write;
use std::sync::Arc;

use russh::server::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use super::streams::{Output, Piece, Reader, Terminal};
use crate::client::broker::{Connection, Hangup};
use crate::client::remote::Remote;
use crate::client::{args, sftp};
use crate::core::wire::{Ending, Outcome};

const CTRL_C: u8 = 3;

struct Session {
    remote: Remote,
    from: ChannelReadHalf,
    to: Arc<ChannelWriteHalf<Msg>>,
    terminal: Terminal,
}

enum Request {
    Command(Vec<u8>),
    Subsystem(String),
}

/// A request that is being served, on a thread of its own.
struct Running {
    thread: JoinHandle<Ending>,
    /// None for SFTP, which ends with its input.
    hangup: Option<Hangup>,
}

pub async fn serve(remote: Remote, channel: Channel<Msg>) -> Result<(), russh::Error> {
    let (from, to) = channel.split();
    let mut session = Session {
        remote,
        from,
        to: Arc::new(to),
        terminal: Terminal::None,
    };
    let Some(request) = session.await_request().await else {
        return Ok(());
    };

    let (sender, pieces) = mpsc::channel(16);
    let input = Reader::new(pieces);
    let started = match request {
        Request::Command(line) => session.start_command(line, input),
        Request::Subsystem(name) => session.start_subsystem(&name, input),
    };

    let ending = match started {
        Ok(running) => session.attend(running, sender).await,
        Err(ending) => ending,
    };
    session.close(&ending).await
}

impl Session {
    async fn await_request(&mut self) -> Option<Request> {
        loop {
            match self.from.wait().await? {
                ChannelMsg::RequestPty { .. } => self.terminal = Terminal::Requested,
                ChannelMsg::Exec { command, .. } => return Some(Request::Command(command)),
                // The broker refuses an empty line as a request for a shell, and records it.
                ChannelMsg::RequestShell { .. } => return Some(Request::Command(Vec::new())),
                ChannelMsg::RequestSubsystem { name, .. } => return Some(Request::Subsystem(name)),
                _ => {}
            }
        }
    }

    fn start_command(&self, line: Vec<u8>, input: Reader) -> Result<Running, Ending> {
        let line = String::from_utf8(line).map_err(|_| args::not_text())?;
        let (connection, hangup) = Connection::with_hangup()?;

        let call = self.remote.run(line, Some(Box::new(input)));
        let mut output = Output::new(&self.to, self.terminal);
        let thread = spawn_blocking(move || connection.send(call, &mut output).ending);
        Ok(Running {
            thread,
            hangup: Some(hangup),
        })
    }

    fn start_subsystem(&self, name: &str, input: Reader) -> Result<Running, Ending> {
        sftp::check_subsystem(name)?;

        let remote = self.remote.clone();
        let Output { stdout, stderr } = Output::new(&self.to, Terminal::None);
        let thread = spawn_blocking(|| match sftp::serve(remote, input, stdout, stderr) {
            Ok(()) => Ending::done(0),
            Err(ending) => ending,
        });
        Ok(Running {
            thread,
            hangup: None,
        })
    }

    async fn attend(&mut self, running: Running, input: mpsc::Sender<Piece>) -> Ending {
        let Running { mut thread, hangup } = running;

        let joined = tokio::select! {
            joined = &mut thread => joined,
            () = self.feed(input) => {
                // That stops a read. Of a write, which goes on, the call's own ending says so and
                // gives the id.
                drop(hangup);
                thread.await
            }
        };
        joined.unwrap_or_else(|error| Ending::new(Outcome::Unknown, error))
    }

    /// Passes input on, until the client closes the session or interrupts it.
    async fn feed(&mut self, to: mpsc::Sender<Piece>) {
        let has_terminal = self.terminal == Terminal::Requested;

        while let Some(message) = self.from.wait().await {
            let piece = match message {
                ChannelMsg::Close | ChannelMsg::Signal { .. } => return,
                ChannelMsg::Data { data } if has_terminal && data[..] == [CTRL_C] => return,
                ChannelMsg::Data { data } => Piece::Data(data),
                ChannelMsg::Eof => Piece::End,
                _ => continue,
            };
            // A call that takes no more input goes on without it.
            let _ = to.send(piece).await;
        }
    }

    async fn close(self, ending: &Ending) -> Result<(), russh::Error> {
        let report = ending.report("corvid-ssh");
        if !report.is_empty() {
            let mut stderr = Output::new(&self.to, self.terminal).stderr;
            let _ = spawn_blocking(move || stderr.write_all(report.as_bytes())).await;
        }

        self.to.exit_status(ending.exit_code().into()).await?;
        self.to.eof().await?;
        self.to.close().await
    }
}
