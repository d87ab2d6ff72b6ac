//! The other end of a call.

use std::os::fd::OwnedFd;

use super::stop::Stop;
use crate::core::wire::link::Input;
use crate::core::wire::{CHUNK, Ending, Stream};

/// Fresh for each link. A signature covers it, and so is good on that link only.
pub type Challenge = [u8; 32];

/// Nobody is listening any more.
pub struct Gone;

pub trait Caller: Sync {
    /// One-shot mode has none, so nothing in it is signed.
    fn challenge(&self) -> Option<&Challenge>;

    /// Standard input. Input that was hashed has been checked against its hash.
    fn input(&self, input: Input) -> Result<Option<OwnedFd>, Ending>;

    /// Sends at most [`CHUNK`] bytes, once the caller has room.
    fn output(&self, stream: Stream, bytes: &[u8]) -> Result<(), Gone>;

    fn stop(&self) -> &Stop;

    /// Sends any number of bytes as standard output.
    fn output_all(&self, bytes: &[u8]) -> Result<(), Gone> {
        for chunk in bytes.chunks(CHUNK) {
            self.output(Stream::Stdout, chunk)?;
        }
        Ok(())
    }
}
