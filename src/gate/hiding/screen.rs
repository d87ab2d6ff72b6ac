//! Whether a read gets a file whole, as a view, or not at all.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::core::line::Refusal;
use crate::core::policy::{Deny, Sight, Spared};
use crate::core::secrets::archive::Packing;
use crate::core::secrets::{self, Syntax, private_keys};
use crate::gate::paths::open_plain_file;
use crate::os;

/// A larger file is data, whatever its name.
pub const MAX_VIEW: usize = 8 << 20;
/// How much of any other file is searched for a private key. A key after a chain of certificates starts within this.
pub(super) const HEAD: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Screen<'a> {
    pub deny: &'a Deny,
    pub sight: Sight,
    pub archives: Archives,
    /// True once the call should stop.
    pub is_late: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Archives {
    Searched,
    /// In a tree, where unpacking every large one would take minutes.
    SearchedIfSmall,
    /// The program only lists, tests or sums them.
    Passed,
}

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

/// A file that is reached through a link has a view by either name.
pub fn syntax_of(deny: &Deny, real: &Path, link: &Path) -> Option<Syntax> {
    let own = deny.syntax_of(real);
    if link == real {
        return own;
    }
    match deny.syntax_of(link) {
        Some(Syntax::Environment) => Some(Syntax::Environment),
        by_link => own.or(by_link),
    }
}

impl Screen<'_> {
    /// For telling whether a file that a writer will get whole has secret values.
    pub fn for_writer(self) -> Self {
        Screen {
            sight: Sight::Views,
            archives: Archives::Passed,
            ..self
        }
    }

    /// Whether a file with secret values in this syntax would keep them from a read at `path`.
    pub fn keeps_hidden(&self, path: &Path, syntax: Syntax) -> bool {
        let is_packed = path
            .extension()
            .is_some_and(|ending| ["tar", "tgz", "zip"].iter().any(|packed| ending == *packed));
        let is_tar = path
            .file_stem()
            .is_some_and(|stem| stem.as_encoded_bytes().ends_with(b".tar"));
        let is_viewed = self
            .deny
            .syntax_of(path)
            .is_some_and(|own| own == syntax || own == Syntax::Environment);

        is_viewed || is_packed || is_tar || self.deny.covering(path, &Spared::NOTHING).is_some()
    }

    /// Reading the kernel's own files can block, or take data from another reader.
    pub fn examines(&self, real: &Path, syntax: Option<Syntax>) -> bool {
        let path = real.as_os_str().as_encoded_bytes();
        let is_of_kernel = path.starts_with(b"/proc/") || path.starts_with(b"/sys/");
        self.sight != Sight::RealValues && (!is_of_kernel || syntax == Some(Syntax::Arguments))
    }

    /// `file` is a plain file, open for reading. Its position is left at its start.
    pub fn examine(
        &self,
        mut file: &File,
        real: &Path,
        syntax: Option<Syntax>,
    ) -> io::Result<Verdict> {
        if !self.examines(real, syntax) {
            return Ok(Verdict::Whole);
        }

        let mut head = vec![0; HEAD];
        let count = file.read_at(&mut head, 0)?;
        head.truncate(count);

        let syntax = syntax.or_else(|| Syntax::of_script(real, &head));
        if self.is_compiled_from_secrets(real) {
            return Ok(Verdict::Closed(Closed::NoView("compiled from settings")));
        }

        let verdict = match Packing::of(&head) {
            Some(Packing::Unreadable) | None if count < HEAD => {
                return self.judge(head, &mut io::empty(), real, syntax);
            }
            Some(Packing::Unreadable) | None if syntax.is_none() => {
                return self.judge(head, &mut io::empty(), real, None);
            }
            Some(Packing::Unreadable) | None => self.judge(Vec::new(), &mut file, real, syntax)?,
            Some(_) => self.search_archive(file, real, syntax)?,
        };
        file.rewind()?;
        Ok(verdict)
    }

    /// Python keeps the strings of `settings.py` in `__pycache__/settings.cpython-313.pyc`.
    fn is_compiled_from_secrets(&self, real: &Path) -> bool {
        let Some(source) = python_source_of(real) else {
            return false;
        };
        let Some(syntax) = self.deny.syntax_of(&source) else {
            return false;
        };

        let examine = || match open_plain_file(&os::open_path(None, &source, os::Links::Follow)?)? {
            Some(file) => self.examine(&file, &source, Some(syntax)),
            None => Ok(Verdict::Whole),
        };
        !matches!(examine(), Ok(Verdict::Whole))
    }

    /// Judges what is no archive that we can read. Its content is `head` and then `rest`.
    pub(super) fn judge(
        &self,
        head: Vec<u8>,
        rest: &mut dyn Read,
        path: &Path,
        syntax: Option<Syntax>,
    ) -> io::Result<Verdict> {
        let mut real = head;
        if syntax.is_some() {
            rest.take((MAX_VIEW + 1 - real.len()) as u64)
                .read_to_end(&mut real)?;
        }
        if Packing::of(&real) == Some(Packing::Unreadable) {
            return Ok(self.judge_unreadable(path, syntax));
        }

        // An env file's view hides a key as it does any other value.
        if syntax != Some(Syntax::Environment) && private_keys::is_held_in(&real) {
            return Ok(Verdict::Closed(Closed::PrivateKey));
        }
        let Some(syntax) = syntax else {
            return Ok(Verdict::Whole);
        };

        if real.len() > MAX_VIEW {
            let is_env = syntax == Syntax::Environment;
            return Ok(if is_env {
                Verdict::Closed(Closed::NoView("over 8 MiB"))
            } else {
                Verdict::Whole
            });
        }
        if real.starts_with(b"\xff\xfe") || real.starts_with(b"\xfe\xff") {
            return Ok(Verdict::Closed(Closed::NoView("in UTF-16")));
        }

        let Some(shown) = secrets::view(&real, syntax) else {
            return Ok(Verdict::Whole);
        };
        if syntax != Syntax::Arguments && memchr::memchr(0, &real).is_some() {
            return Ok(Verdict::Closed(Closed::NoView("not text")));
        }
        if self.sight == Sight::ExactOrNothing {
            return Ok(Verdict::Closed(Closed::NotExact));
        }
        Ok(Verdict::View(View {
            real,
            shown,
            syntax,
        }))
    }
}

fn python_source_of(compiled: &Path) -> Option<PathBuf> {
    let (module, _) = compiled
        .file_name()?
        .to_str()?
        .strip_suffix("pyc")?
        .split_once('.')?;
    let folder = compiled.parent()?;
    let folder = if folder.ends_with("__pycache__") {
        folder.parent()?
    } else {
        folder
    };
    Some(folder.join(format!("{module}.py")))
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
                "--read or cat, which show it with those values hidden; --edit changes its other lines"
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
            Closed::NoView(what) => write!(
                f,
                "it may have secret values, and is {what}, so they cannot be hidden"
            ),
            Closed::Member(member, why) => {
                write!(f, "it is an archive with the member {member}, and {why}")
            }
            Closed::Unsearched(why) => write!(
                f,
                "it is an archive that was not searched for secrets: {why}"
            ),
        }
    }
}
