//! The verdict on content that is no archive which the gate can read: a file's, or a member's.

use std::io::{self, Read};
use std::path::Path;

use super::verdict::{Archives, Closed, Verdict, View};
use crate::core::secrets::archive::Packing;
use crate::core::secrets::{self, Syntax, private_keys};

/// A larger file is data, whatever its name.
pub const MAX_VIEW: usize = 8 << 20;
/// How much of any other file is searched for a private key. A key after a chain of certificates
/// starts within this.
pub const HEAD: usize = 16 << 10;

/// What an archive of several files is called, in the formats that the gate cannot read.
const ENDINGS_OF_ARCHIVES: &[&str] = &[
    ".7z",
    ".cpio.bz2",
    ".cpio.zst",
    ".rar",
    ".tar.bz2",
    ".tar.zst",
    ".tbz",
    ".tbz2",
    ".tzst",
];

/// The content is `head` and then `rest`. Only a file that has a syntax is read past its head.
pub fn judge(
    head: Vec<u8>,
    rest: &mut dyn Read,
    path: &Path,
    syntax: Option<Syntax>,
    archives: Archives,
) -> io::Result<Verdict> {
    let mut real = head;
    if syntax.is_some() {
        let room = MAX_VIEW + 1 - real.len();
        rest.take(room as u64).read_to_end(&mut real)?;
    }

    if Packing::of(&real) == Some(Packing::Unreadable) {
        return Ok(judge_unreadable(path, syntax, archives));
    }
    // An env file's view hides a key as it does any other value.
    if syntax != Some(Syntax::Environment) && private_keys::is_held_in(&real) {
        return Ok(Verdict::Closed(Closed::PrivateKey));
    }

    match syntax {
        Some(syntax) => Ok(judge_settings(real, syntax)),
        None => Ok(Verdict::Whole),
    }
}

/// bzip2, zstd, 7z or rar. A compressed log passes.
fn judge_unreadable(path: &Path, syntax: Option<Syntax>, archives: Archives) -> Verdict {
    if syntax.is_some() {
        return Verdict::Closed(Closed::NoView("compressed"));
    }

    let name = path.to_string_lossy().to_ascii_lowercase();
    let is_archive = ENDINGS_OF_ARCHIVES
        .iter()
        .any(|ending| name.contains(ending));
    if is_archive && archives != Archives::Passed {
        let why = "the gate reads only gzip, xz, zip and tar";
        return Verdict::Closed(Closed::Unsearched(why.into()));
    }
    Verdict::Whole
}

fn judge_settings(real: Vec<u8>, syntax: Syntax) -> Verdict {
    if real.len() > MAX_VIEW {
        return match syntax {
            Syntax::Environment => Verdict::Closed(Closed::NoView("over 8 MiB")),
            _ => Verdict::Whole,
        };
    }
    // The rules would find no secret in it, though a reader could.
    if real.starts_with(b"\xff\xfe") || real.starts_with(b"\xfe\xff") {
        return Verdict::Closed(Closed::NoView("in UTF-16"));
    }

    let Some(shown) = secrets::view(&real, syntax) else {
        return Verdict::Whole;
    };
    if syntax != Syntax::Arguments && memchr::memchr(0, &real).is_some() {
        return Verdict::Closed(Closed::NoView("not text"));
    }
    Verdict::View(View {
        real,
        shown,
        syntax,
    })
}
