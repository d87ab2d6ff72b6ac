//! What a file operation is, and how much it may do.

use super::part::Part;
use crate::core::policy::{Class, PathUse, Spared};

#[derive(Debug, Clone, PartialEq)]
pub struct FileOp {
    pub verb: Verb,
    /// A relative path starts in the account's home folder. It has no wildcards.
    pub path: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verb {
    Stat {
        follow: bool,
    },
    List,
    /// A file that has secret values comes as its view.
    Get(Part),
    /// The whole file, byte for byte, or nothing.
    Copy,
    /// Fails where a `Put` would, and changes nothing.
    Probe {
        overwrite: bool,
        mode: Option<u32>,
    },
    Put {
        mode: Option<u32>,
        /// Seconds since 1970.
        modified: Option<u32>,
        replaces: Replaces,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Replaces {
    Nothing,
    Anything,
    /// Only a file whose SHA-256 is still this.
    Only(String),
}

impl FileOp {
    pub fn new(verb: Verb, path: &str) -> FileOp {
        let from_home = match path.strip_prefix("~/") {
            Some(rest) => rest.trim_start_matches('/'),
            None => path,
        };
        let is_home = path == "~" || from_home.is_empty();

        let path = if is_home { "." } else { from_home };
        FileOp {
            verb,
            path: path.into(),
        }
    }

    /// The name by which profiles and grants know it.
    pub fn template(&self) -> &'static str {
        match self.verb {
            Verb::Stat { .. } => "file.stat",
            Verb::List => "file.list",
            Verb::Get(_) | Verb::Copy => "file.get",
            Verb::Probe { .. } => "file.probe",
            Verb::Put { .. } => "file.put",
        }
    }

    /// The mode that the file is to get.
    pub fn mode(&self) -> Option<u32> {
        match self.verb {
            Verb::Probe { mode, .. } | Verb::Put { mode, .. } => mode,
            _ => None,
        }
    }

    pub fn class(&self) -> Class {
        if matches!(self.verb, Verb::Put { .. }) {
            Class::Write
        } else {
            Class::Read
        }
    }

    pub fn path_use(&self) -> PathUse {
        match self.verb {
            Verb::Stat { .. } | Verb::List => PathUse::Look,
            Verb::Get(_) | Verb::Copy => PathUse::Read,
            Verb::Probe { .. } | Verb::Put { .. } => PathUse::Write,
        }
    }

    /// An env file can be read and edited by its view. Nothing replaces one unseen.
    pub fn spared(&self) -> Spared {
        match self.verb {
            Verb::Copy
            | Verb::Put {
                replaces: Replaces::Anything,
                ..
            } => Spared::NOTHING,
            _ => Spared::ENV_FILES,
        }
    }
}
