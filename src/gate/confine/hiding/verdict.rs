//! What a read gets of a file.

use std::fmt;
use std::fs::File;
use std::io::{self, Seek, Write};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::core::line::Refusal;
use crate::core::secrets::Syntax;
use crate::os;

pub enum Verdict {
    Whole,
    View(View),
    Closed(Closed),
}

pub struct View {
    pub real: Vec<u8>,
    pub shown: Vec<u8>,
    pub syntax: Syntax,
}

pub enum Closed {
    PrivateKey,
    /// It has secret values, and the caller wants an exact copy.
    NotExact,
    /// It may have secret values, and is this, which has no view.
    NoView(&'static str),
    /// An archive's member, and what is wrong with it.
    Member(String, String),
    Unsearched(String),
}

/// How far a verdict looks into archives.
#[derive(Clone, Copy, PartialEq)]
pub enum Archives {
    Searched,
    /// In a tree, where unpacking every large one would take minutes.
    SearchedIfSmall,
    /// The program only lists, tests or sums them.
    Passed,
}

impl View {
    /// A file in memory that holds what is shown, and that nobody can change.
    pub fn to_file(&self) -> io::Result<File> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let mut file = File::from(os::shortage::noting(memfd_create("view", flags))?);
        file.write_all(&self.shown)?;
        file.rewind()?;

        let seals = SealFlag::F_SEAL_SEAL
            | SealFlag::F_SEAL_SHRINK
            | SealFlag::F_SEAL_GROW
            | SealFlag::F_SEAL_WRITE;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
        Ok(file)
    }
}

impl Closed {
    pub fn refusal(&self, typed: &str) -> Refusal {
        let hint = match self {
            Closed::PrivateKey => {
                "ls -l or stat; openssl x509 -in reads a certificate that is kept with its key"
            }
            Closed::NotExact => {
                "--read or cat, which show it with those values hidden; --edit changes its other \
                 lines"
            }
            Closed::NoView(_) => "ls -l or stat, which show it without its content",
            Closed::Member(..) | Closed::Unsearched(_) => {
                "tar -tvf or unzip -l, which list it, or sha256sum"
            }
        };
        Refusal::new(typed, self.to_string()).hint(hint)
    }
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Closed::PrivateKey => f.write_str("it holds a private key"),
            Closed::NotExact => f.write_str(
                "it has secret values, and a copy with those hidden would be no true copy",
            ),
            Closed::NoView(what) => {
                write!(
                    f,
                    "it may have secret values, and is {what}, so they cannot be hidden"
                )
            }
            Closed::Member(member, why) => {
                write!(f, "it is an archive with the member {member}, and {why}")
            }
            Closed::Unsearched(why) => {
                write!(
                    f,
                    "it is an archive that was not searched for secrets: {why}"
                )
            }
        }
    }
}
