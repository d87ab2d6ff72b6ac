//! A call's standard input.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::broker::config::MAX_HELD_INPUT;
use crate::core::policy::Permit;
use crate::core::wire::Ending;
use crate::core::wire::link::Input;

/// How much of the start of an input the operator is shown.
const SHOWN_BYTES: usize = 2000;
const SHOWN_LINES: usize = 20;

/// The room that all spools have taken.
static HELD: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub enum Stdin {
    #[default]
    None,
    Streamed(mpsc::Receiver<Vec<u8>>),
    Spooled(Rc<Spool>),
}

/// Input that is complete before anyone is asked, so that what is approved is what is sent.
#[derive(Default)]
pub struct Spool {
    bytes: Vec<u8>,
    hash: Sha256,
    /// Its share of [`MAX_HELD_INPUT`].
    room: u64,
}

impl Stdin {
    pub(super) fn describe(&self) -> Input {
        match self {
            Stdin::None => Input::None,
            Stdin::Streamed(_) => Input::Streamed,
            Stdin::Spooled(spool) => Input::Hashed {
                length: spool.bytes.len() as u64,
                sha256: spool.sha256(),
            },
        }
    }

    /// What the operator is shown of it.
    pub(super) fn details(&self) -> Vec<String> {
        let Stdin::Spooled(spool) = self else {
            return Vec::new();
        };
        let start = String::from_utf8_lossy(&spool.bytes[..spool.bytes.len().min(SHOWN_BYTES)]);

        let mut details = vec![format!("input: {}", spool.summary())];
        for line in start.lines().take(SHOWN_LINES) {
            details.push(format!("| {line}"));
        }
        if spool.bytes.len() > SHOWN_BYTES || start.lines().count() > SHOWN_LINES {
            details.push("(the input goes on)".into());
        }
        details
    }

    /// What one host of a fleet gets of it.
    pub(super) fn share_for(&self, permit: &Permit) -> Stdin {
        match self {
            Stdin::Spooled(spool) if permit.takes_input() => Stdin::Spooled(spool.clone()),
            _ => Stdin::None,
        }
    }
}

impl Spool {
    pub fn with_room(size: u64) -> Result<Spool, Ending> {
        let mut spool = Spool::default();
        spool.make_room(size)?;
        Ok(spool)
    }

    pub fn of(bytes: &[u8]) -> Result<Spool, Ending> {
        let mut spool = Spool::default();
        spool.push(bytes)?;
        Ok(spool)
    }

    pub fn push(&mut self, piece: &[u8]) -> Result<(), Ending> {
        let size = (self.bytes.len() + piece.len()) as u64;
        if size > self.room {
            self.make_room(size.next_power_of_two())?;
        }

        self.bytes.extend_from_slice(piece);
        self.hash.update(piece);
        Ok(())
    }

    fn make_room(&mut self, size: u64) -> Result<(), Ending> {
        let grow = |held: u64| {
            let grown = held + size - self.room;
            (grown <= MAX_HELD_INPUT).then_some(grown)
        };
        if HELD
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow)
            .is_err()
        {
            let message = "the broker holds all the input that it can: try again when other calls \
                           have ended";
            return Err(Ending::not_started(message));
        }

        self.room = size;
        self.bytes.reserve_exact(size as usize - self.bytes.len());
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn summary(&self) -> String {
        format!(
            "{} bytes, sha256 {}",
            self.bytes.len(),
            HEXLOWER.encode(&self.sha256())
        )
    }

    fn sha256(&self) -> [u8; 32] {
        self.hash.clone().finalize().into()
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        HELD.fetch_sub(self.room, Ordering::Relaxed);
    }
}
