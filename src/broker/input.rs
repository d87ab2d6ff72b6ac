//! A call's standard input.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::core::wire::Ending;
use crate::core::wire::link::Input;

/// The most input that the broker holds, for all calls together.
pub const MAX_HELD_INPUT: u64 = 2 << 30;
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
    pub bytes: Vec<u8>,
    hash: Sha256,
    /// Its share of [`MAX_HELD_INPUT`].
    room: u64,
}

impl Spool {
    pub fn with_room(size: u64) -> Result<Spool, Ending> {
        let mut spool = Spool::default();
        spool.make_room(size).map(|()| spool)
    }

    pub fn of(bytes: &[u8]) -> Result<Spool, Ending> {
        let mut spool = Spool::default();
        spool.push(bytes).map(|()| spool)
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
        let grow = |held| Some(held + size - self.room).filter(|&held| held <= MAX_HELD_INPUT);
        let full = |_| {
            Ending::not_started(
                "the broker holds all the input that it can: try again when other calls have ended",
            )
        };
        HELD.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow)
            .map_err(full)?;
        self.room = size;
        self.bytes.reserve_exact(size as usize - self.bytes.len());
        Ok(())
    }

    pub fn sha256(&self) -> [u8; 32] {
        self.hash.clone().finalize().into()
    }

    pub fn summary(&self) -> String {
        format!(
            "{} bytes, sha256 {}",
            self.bytes.len(),
            data_encoding::HEXLOWER.encode(&self.sha256())
        )
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        HELD.fetch_sub(self.room, Ordering::Relaxed);
    }
}

impl Stdin {
    pub fn describe(&self) -> Input {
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
    pub fn details(&self) -> Vec<String> {
        let Stdin::Spooled(spool) = self else {
            return Vec::new();
        };
        let start = String::from_utf8_lossy(&spool.bytes[..spool.bytes.len().min(2000)]);
        let mut details = vec![format!("input: {}", spool.summary())];
        details.extend(start.lines().take(20).map(|line| format!("| {line}")));
        details.extend(
            (spool.bytes.len() > 2000 || start.lines().count() > 20)
                .then(|| "(the input goes on)".into()),
        );
        details
    }
}
