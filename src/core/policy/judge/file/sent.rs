//! Telling a file that only grew while it was read from one that was rewritten.

/// A checksum of what a get has sent.
#[derive(Default)]
pub struct Sent {
    length: u64,
    crc: crc32fast::Hasher,
}

impl Sent {
    pub const CHANGED: &str =
        "it was cut short or rewritten while it was read, so this is no true copy: get it again";

    pub fn add(&mut self, piece: &[u8]) {
        self.length += piece.len() as u64;
        self.crc.update(piece);
    }

    pub fn length(&self) -> u64 {
        self.length
    }
}

impl PartialEq for Sent {
    fn eq(&self, other: &Sent) -> bool {
        self.length == other.length && self.crc.clone().finalize() == other.crc.clone().finalize()
    }
}
