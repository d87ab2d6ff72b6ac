//! When a file operation may not go ahead, in the same words for the gate and for a plain host.

use std::path::Path;

use data_encoding::HEXLOWER;

use super::op::{FileOp, Replaces, Verb};
use super::part::Part;
use crate::core::line::{Refusal, quote};

const NAME_THE_FILE: &str = "the destination with the file's name at its end";

impl FileOp {
    /// Whether a put may go ahead. `is_regular_file` is None if nothing is there.
    pub fn check_destination(&self, is_regular_file: Option<bool>) -> Result<(), Refusal> {
        if self.path.ends_with('/') {
            return Err(self.refusal("it names a folder").hint(NAME_THE_FILE));
        }
        let Some(is_regular_file) = is_regular_file else {
            return Ok(());
        };

        if !is_regular_file {
            let reason = "it is a folder, or is not a plain file";
            return Err(self.refusal(reason).hint(NAME_THE_FILE));
        }
        if self.replaces_nothing() {
            return Err(self
                .refusal("it exists")
                .hint("--overwrite, or another name"));
        }
        Ok(())
    }

    /// Whether the file is still the one that an edit was made from. `found` is its SHA-256, if it
    /// is there.
    pub fn check_unchanged(&self, found: Option<&[u8]>) -> Result<(), Refusal> {
        if let Verb::Put { replaces, .. } = &self.verb
            && let Replaces::Only(expected) = replaces
            && found.is_none_or(|found| HEXLOWER.encode(found) != *expected)
        {
            let reason = "it has changed since the edit was made, and was not touched";
            return Err(self.refusal(reason).hint("read it, and edit again"));
        }
        Ok(())
    }

    /// Whether a whole file of this size may be sent back.
    pub fn check_size(&self, size: u64, max_output: u64) -> Result<(), Refusal> {
        if matches!(self.verb, Verb::Get(Part::Whole) | Verb::Copy) && size > max_output {
            let reason = format!("it has {size} bytes, and the role's max_output is {max_output}");
            let hint = "--read with --lines or --bytes, or tail";
            return Err(self.refusal(reason).hint(hint));
        }
        Ok(())
    }

    pub fn folder_is_closed(&self, account: &str, real: &Path) -> Refusal {
        let folder = real.parent().unwrap_or(real).display();
        let reason = format!(
            "a file is replaced whole, so {account} must be able to write the folder {folder}"
        );
        self.refusal(reason)
            .hint("an operator can change that folder's group and mode")
    }

    pub fn folder_is_missing(&self, real: &Path) -> Refusal {
        let folder = real.parent().unwrap_or(real).to_string_lossy();
        self.refusal("its folder is not there")
            .hint(format!("mkdir -p {} first", quote(&folder)))
    }

    pub fn mode_is_anothers(&self, account: &str) -> Refusal {
        let reason = format!("{account} does not own it, and only its owner may change its mode");
        self.refusal(reason)
            .hint("the same without a mode, which keeps the one that it has")
    }

    pub fn has_other_names(&self) -> Refusal {
        self.refusal("it has hard links, which would either change unseen or be left behind")
            .hint("write another name, and then mv that over this one")
    }

    pub fn confers_rights(&self) -> Refusal {
        self.refusal("it is set-id or has capabilities, and new content must not inherit those")
            .hint("another name; an operator can replace this one")
    }

    pub fn cannot_be_kept(&self, account: &str) -> Refusal {
        let reason = format!(
            "{account} may not write it, and a new file in its place could not keep its owner and \
             ACL"
        );
        self.refusal(reason)
            .hint(format!("an operator can let {account} write this file"))
    }

    fn replaces_nothing(&self) -> bool {
        match &self.verb {
            Verb::Probe { overwrite, .. } => !overwrite,
            Verb::Put { replaces, .. } => *replaces == Replaces::Nothing,
            _ => false,
        }
    }

    fn refusal(&self, reason: impl Into<String>) -> Refusal {
        Refusal::new(&self.path, reason)
    }
}
