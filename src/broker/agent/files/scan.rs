//! Looking for secrets in an upload, and inside gzip, xz, zip and tar. What cannot be searched to
//! its end is refused.

use std::io::{self, Read};
use std::path::Path;

use super::local;
use crate::broker::mask::Masker;
use crate::broker::unpack;
use crate::core::secrets::archive::{Inspector, Packing, Stopped};
use crate::core::secrets::{Certainty, Syntax, private_keys};

const PIECE: u64 = 1 << 20;

struct Scan<'a> {
    masker: &'a Masker,
    found: Option<Found>,
}

enum Found {
    Secret,
    NameOfAKey,
}

/// Fails with the reason why `bytes` must not be sent.
pub fn scan(masker: &Masker, bytes: &[u8]) -> Result<(), String> {
    let mut scan = Scan {
        masker,
        found: None,
    };
    let searched = match scan.content(&[], &mut &*bytes) {
        Ok(()) => unpack::search(&mut scan, bytes),
        Err(error) => Err(Stopped {
            members: Vec::new(),
            error,
        }),
    };
    let Err(Stopped { members, error }) = searched else {
        return Ok(());
    };

    let inside: String = members.iter().map(|name| format!(", in {name}")).collect();
    Err(match scan.found {
        Some(Found::Secret) => {
            format!("it holds a saved secret, a private key, a token or a password{inside}")
        }
        Some(Found::NameOfAKey) => {
            format!("it holds a file that is named like a key or credentials{inside}")
        }
        None => format!("it could not be searched for secrets{inside}: {error}"),
    })
}

impl Scan<'_> {
    fn stop_at(&mut self, found: Found) -> io::Result<()> {
        self.found = Some(found);
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

impl Inspector for Scan<'_> {
    fn name(&mut self, members: &[String]) -> io::Result<()> {
        let Some(name) = members.last() else {
            return Ok(());
        };
        if local::names_a_key(name) {
            return self.stop_at(Found::NameOfAKey);
        }
        self.content(&[], &mut name.as_bytes())
    }

    fn content(&mut self, members: &[String], content: &mut dyn Read) -> io::Result<()> {
        let mut window = Vec::new();
        content.take(PIECE).read_to_end(&mut window)?;
        if private_keys::is_held_in(&window) {
            return self.stop_at(Found::Secret);
        }

        let least = least_certainty(members, &window);
        loop {
            if self.masker.finds_any(&window, least) {
                return self.stop_at(Found::Secret);
            }

            // A secret may lie across two pieces.
            window.drain(..window.len().saturating_sub(self.masker.reach()));
            if content.take(PIECE).read_to_end(&mut window)? == 0 {
                return Ok(());
            }
        }
    }
}

/// An archive's source files and manuals are full of examples. An uncompressed tar is searched
/// member by member too.
fn least_certainty(members: &[String], start: &[u8]) -> Certainty {
    let is_settings = match members.last() {
        Some(name) if !name.is_empty() => Syntax::of(&Path::new("/").join(name)).is_some(),
        _ => true,
    };

    if is_settings && Packing::of(start).is_none() {
        Certainty::ByContextAndLook
    } else {
        Certainty::ByFormat
    }
}
