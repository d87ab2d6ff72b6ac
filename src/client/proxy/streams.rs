//! A session's input and output, for a thread that blocks.

use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use russh::ChannelWriteHalf;
use russh::server::Msg;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::client::receive::Receiver;
use crate::core::wire::Stream;

/// The protocol's number for stderr.
const EXTENDED_DATA_STDERR: u32 = 1;

/// Whether the client asked for a terminal. If so it has put its own in raw mode, and expects the
/// line ends that a remote one would add.
#[derive(Clone, Copy, PartialEq)]
pub enum Terminal {
    Requested,
    None,
}

pub enum Piece {
    Data(Bytes),
    End,
}

pub struct Reader {
    pieces: mpsc::Receiver<Piece>,
    unread: Bytes,
}

pub struct Writer {
    to: Arc<ChannelWriteHalf<Msg>>,
    stream: Stream,
    terminal: Terminal,
    runtime: Handle,
}

pub struct Output {
    pub stdout: Writer,
    pub stderr: Writer,
}

impl Reader {
    pub fn new(pieces: mpsc::Receiver<Piece>) -> Reader {
        Reader {
            pieces,
            unread: Bytes::new(),
        }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.pieces.blocking_recv() {
                Some(Piece::Data(data)) => self.unread = data,
                Some(Piece::End) => return Ok(0),
                // Input that was cut short must not pass for the whole of it.
                None => return Err(io::ErrorKind::ConnectionAborted.into()),
            }
        }
        (&mut self.unread).reader().read(buffer)
    }
}

impl Output {
    pub fn new(to: &Arc<ChannelWriteHalf<Msg>>, terminal: Terminal) -> Output {
        let writer = |stream| Writer {
            to: to.clone(),
            stream,
            terminal,
            runtime: Handle::current(),
        };
        Output {
            stdout: writer(Stream::Stdout),
            stderr: writer(Stream::Stderr),
        }
    }
}

impl Receiver for Output {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match stream {
            Stream::Stdout => self.stdout.write_all(bytes),
            Stream::Stderr => self.stderr.write_all(bytes),
        }
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = match self.terminal {
            Terminal::Requested => with_carriage_returns(bytes),
            Terminal::None => bytes.to_vec(),
        };

        let written = match self.stream {
            Stream::Stdout => self.runtime.block_on(self.to.data_bytes(sent)),
            Stream::Stderr => {
                let sending = self.to.extended_data_bytes(EXTENDED_DATA_STDERR, sent);
                self.runtime.block_on(sending)
            }
        };
        if written.is_err() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn with_carriage_returns(bytes: &[u8]) -> Vec<u8> {
    let lines: Vec<_> = bytes.split(|&byte| byte == b'\n').collect();
    lines.join(&b"\r\n"[..])
}
