//! Looking for secrets in an upload, and inside gzip, xz, zip and tar. What cannot be searched to its end is refused.

use std::io::{self, Cursor, Read};
use std::path::Path;

use super::mask::Masker;
use crate::core::secrets::archive::{self, Inspector, Stopped};
use crate::core::secrets::{Certainty, Syntax, private_keys};

const PIECE: usize = 1 << 20;

struct Scan<'a> {
    masker: &'a Masker,
}

/// Fails with the reason why `bytes` must not be sent.
pub fn scan(masker: &Masker, bytes: &[u8]) -> Result<(), String> {
    let mut scan = Scan { masker };
    let as_it_is = scan.content("", &mut &*bytes).map_err(|error| Stopped {
        members: Vec::new(),
        error,
    });

    as_it_is
        .and_then(|()| archive::search(&mut scan, Cursor::new(bytes)))
        .map_err(|Stopped { members, error }| {
            let inside: String = members.iter().map(|name| format!(", in {name}")).collect();
            match error.kind() {
                io::ErrorKind::PermissionDenied => {
                    format!("it holds a saved secret, a private key, a token or a password{inside}")
                }
                io::ErrorKind::InvalidFilename => {
                    format!("it holds a file that is named like a key or credentials{inside}")
                }
                _ => format!("it could not be searched for secrets{inside}: {error}"),
            }
        })
}

impl Inspector for Scan<'_> {
    fn name(&mut self, member: &str) -> io::Result<()> {
        if super::local::names_a_key(member) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        self.content("", &mut member.as_bytes())
    }

    fn content(&mut self, member: &str, content: &mut dyn Read) -> io::Result<()> {
        // An archive's source files and manuals are full of examples. A plain tar is searched member by member too.
        let mut window = Vec::new();
        content.take(PIECE as u64).read_to_end(&mut window)?;
        let is_settings = member.is_empty() || Syntax::of(&Path::new("/").join(member)).is_some();
        let is_archive = archive::Packing::of(&window).is_some();
        let least = if is_settings && !is_archive {
            Certainty::ByContextAndLook
        } else {
            Certainty::ByFormat
        };

        let mut is_found = private_keys::is_held_in(&window);
        while !is_found {
            is_found = self.masker.finds_any(&window, least);

            window.drain(..window.len().saturating_sub(self.masker.reach()));
            if content.take(PIECE as u64).read_to_end(&mut window)? == 0 {
                break;
            }
        }
        if is_found {
            Err(io::ErrorKind::PermissionDenied.into())
        } else {
            Ok(())
        }
    }
}
