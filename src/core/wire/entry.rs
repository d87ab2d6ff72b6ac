//! What file operations print.

use std::path::Path;

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

use super::Ending;
use crate::core::line::{Refusal, quote};
use crate::os::log_line;

/// One line of JSON from `list` or `stat`. A link is described itself, not its target.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// `file`, `folder`, `link` or `other`.
    pub kind: String,
    pub size: u64,
    /// Permission bits, in octal.
    pub mode: String,
    pub uid: u32,
    pub gid: u32,
    /// Seconds since 1970.
    pub modified: i64,
}

/// The most names that `list` gives.
pub const MAX_ENTRIES: usize = 100_000;

const KINDS: [(u32, &str); 3] = [
    (libc::S_IFREG, "file"),
    (libc::S_IFDIR, "folder"),
    (libc::S_IFLNK, "link"),
];

/// How the notice of a put starts.
pub const VERIFIED: &str = "written and verified";

impl Entry {
    /// `mode` holds the type bits too, as `st_mode` does.
    pub fn line(
        name: String,
        mode: u32,
        size: u64,
        (uid, gid): (u32, u32),
        modified: i64,
    ) -> String {
        let known = KINDS
            .into_iter()
            .find(|(bits, _)| mode & libc::S_IFMT == *bits);
        let entry = Entry {
            name,
            kind: known.map_or("other", |(_, kind)| kind).into(),
            size,
            mode: format!("{:03o}", mode & 0o7777),
            uid,
            gid,
            modified,
        };
        log_line(&entry) + "\n"
    }

    /// Any other kind is given as a pipe, which no client tries to copy.
    pub fn st_mode(&self) -> u32 {
        let known = KINDS.into_iter().find(|(_, kind)| *kind == self.kind);
        let type_bits = known.map_or(libc::S_IFIFO, |(bits, _)| bits);
        type_bits | u32::from_str_radix(&self.mode, 8).unwrap_or(0)
    }

    pub fn too_many(path: &str) -> Ending {
        Refusal::new(path, format!("it holds more than {MAX_ENTRIES} names"))
            .hint("find, or ls with a glob")
            .into()
    }
}

/// What a put prints, which is what `sha256sum` would, and a notice of how to check that.
pub fn receipt(real: &Path, sha256: &[u8]) -> (String, String) {
    let path = real.to_string_lossy();
    let escaped = path
        .replace('\\', "\\\\")
        .replace('\n', "\\n")
        .replace('\r', "\\r");

    let mut line = format!("{}  {escaped}\n", HEXLOWER.encode(sha256));
    if escaped != path {
        line.insert(0, '\\');
    }

    let notice = format!("{VERIFIED}; to check it again: sha256sum {}", quote(&path));
    (line, notice)
}
