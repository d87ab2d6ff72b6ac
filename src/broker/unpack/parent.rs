//! The broker's side. Nothing that the child sends is trusted: its size and its time are bounded,
//! and only `Finished` counts as the whole archive.

use std::io::{self, BufReader, Cursor, Read, Take, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::message::{MAX_MESSAGE, Message};
use crate::core::secrets::archive::{self, Inspector, Stopped};
use crate::core::wire::{CHUNK, frame};

/// More than an archive within its own limits unpacks to.
const MAX_HEARD: u64 = 4 << 30;
const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_TIME: Duration = Duration::from_secs(600);

struct Unpacker {
    child: Child,
    from: BufReader<Take<InTime>>,
    /// Where in the archive the child last said that it was.
    members: Vec<String>,
}

/// A child that sends a byte now and then is never silent, so there is a deadline too.
struct InTime {
    socket: UnixStream,
    deadline: Instant,
}

/// One member's bytes, as they come from the child.
struct Content<'a> {
    unpacker: &'a mut Unpacker,
    piece: Cursor<Vec<u8>>,
    has_ended: bool,
}

/// As [`archive::search`]. It blocks.
pub fn search(inspector: &mut dyn Inspector, bytes: &[u8]) -> Result<(), Stopped> {
    if !archive::can_unpack(bytes) {
        return Ok(());
    }

    let at_the_top = |error| Stopped {
        members: Vec::new(),
        error,
    };
    let mut unpacker = Unpacker::start(bytes).map_err(at_the_top)?;
    unpacker.show(inspector).map_err(|error| Stopped {
        members: unpacker.members.clone(),
        error,
    })
}

impl Unpacker {
    fn start(bytes: &[u8]) -> io::Result<Unpacker> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(MAX_SILENCE))?;
        ours.set_write_timeout(Some(MAX_SILENCE))?;

        // A new program image, since a fork alone would carry the keys with it.
        let child = Command::new("/proc/self/exe")
            .arg("--unpack")
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;

        let in_time = InTime {
            socket: ours,
            deadline: Instant::now() + MAX_TIME,
        };
        let from = BufReader::with_capacity(CHUNK, in_time.take(MAX_HEARD));
        let unpacker = Unpacker {
            child,
            from,
            members: Vec::new(),
        };

        let mut to = &unpacker.from.get_ref().get_ref().socket;
        to.write_all(bytes)?;
        to.shutdown(Shutdown::Write)?;
        Ok(unpacker)
    }

    fn show(&mut self, inspector: &mut dyn Inspector) -> io::Result<()> {
        loop {
            match self.next()? {
                Message::Name(members) => {
                    self.members = members;
                    inspector.name(&self.members)?;
                }
                Message::Content(members) => {
                    self.members = members.clone();
                    let mut content = Content {
                        unpacker: self,
                        piece: Cursor::default(),
                        has_ended: false,
                    };
                    inspector.content(&members, &mut content)?;
                    io::copy(&mut content, &mut io::sink())?;
                }
                Message::Finished => return Ok(()),
                _ => return Err(broke_off()),
            }
        }
    }

    fn next(&mut self) -> io::Result<Message> {
        match frame::read(&mut self.from, MAX_MESSAGE)? {
            Some(Message::Failed(members, reason)) => {
                self.members = members;
                Err(io::Error::other(reason))
            }
            Some(message) => Ok(message),
            None => Err(broke_off()),
        }
    }
}

impl Drop for Unpacker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Read for InTime {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.socket.read(buffer)
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.piece.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.has_ended {
                return Ok(count);
            }

            match self.unpacker.next()? {
                Message::Data(bytes) => self.piece = Cursor::new(bytes.into_vec()),
                Message::ContentEnd => self.has_ended = true,
                _ => return Err(broke_off()),
            }
        }
    }
}

fn broke_off() -> io::Error {
    io::Error::other("its unpacking broke off")
}
