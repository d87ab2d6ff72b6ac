//! What the path rules ask of a server's files. So the rules are written once, for the gate and for
//! a plain host.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What every git repository has at its top, whatever it is called.
pub const REPOSITORY_SIGNS: [&str; 3] = ["HEAD", "objects", "refs"];

/// A server's files. The gate asks the kernel, and for a plain host the broker asks over SFTP.
/// Each question takes many paths, so that a distant server can be asked about all of them at once.
#[expect(
    async_fn_in_trait,
    reason = "no caller sends these futures to another thread"
)]
pub trait Server {
    /// Bounds the time that the search for denied files takes.
    const MOST_FOLDERS_SEARCHED: usize;
    /// Whether a read can be given a file with its secret values hidden.
    const HAS_VIEWS: bool;

    fn home(&self) -> &Path;
    async fn find(&self, paths: &[PathBuf]) -> Vec<Found>;
    /// A link counts, wherever it leads.
    async fn exist(&self, paths: &[PathBuf]) -> Vec<bool>;
    async fn list(&self, folders: &[PathBuf]) -> Vec<Listing>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Found {
    /// Where it leads, with every link followed. Empty if that cannot be told: see [`Leads`].
    pub real: PathBuf,
    /// Where its last name is, without following that.
    pub link: PathBuf,
    pub kind: Kind,
}

/// What a server's answer to "where does this lead?" amounts to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Leads {
    ToAPath,
    /// To something that is in no folder, such as a pipe. No root holds it.
    Elsewhere,
    CannotBeTold,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Absent,
    File,
    Folder,
    /// A named pipe or a character device, which a reader takes data from.
    Stream,
    Other,
    /// The account may not enter a folder on the way to it.
    Unseen,
}

pub enum Listing {
    Names(Vec<(OsString, Kind)>),
    /// The account may not list it.
    Closed,
    TooLong,
    Absent,
}

/// What an argument stands for.
#[derive(Default)]
pub struct Expansion {
    /// The matches, or the path as it is spelt. Never empty.
    pub paths: Vec<OsString>,
    /// Why there may be more matches than these.
    pub notices: Vec<String>,
}

impl Kind {
    pub fn of_mode(mode: u32) -> Kind {
        match mode & libc::S_IFMT {
            libc::S_IFREG => Kind::File,
            libc::S_IFDIR => Kind::Folder,
            libc::S_IFIFO | libc::S_IFCHR => Kind::Stream,
            _ => Kind::Other,
        }
    }
}

impl Leads {
    /// This is the one place that knows what an empty path means.
    pub fn of(real: &Path) -> Leads {
        if real.as_os_str().is_empty() {
            Leads::CannotBeTold
        } else if real.is_absolute() {
            Leads::ToAPath
        } else {
            Leads::Elsewhere
        }
    }
}

/// A path as text that names it alone: a byte that is not UTF-8 is written `\xE9`, and a
/// backslash twice.
pub fn exact_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text += &chunk.valid().replace('\\', "\\\\");
        for byte in chunk.invalid() {
            text += &format!("\\x{byte:02X}");
        }
    }
    text
}
