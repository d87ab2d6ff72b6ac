//! An edit that finds some text in a file, and puts other text in its place.

use super::remote::MAX_TEXT;
use crate::core::line::Refusal;
use crate::core::secrets::REDACTED;

pub struct Replacement {
    pub find: String,
    pub with: String,
    /// How many times the text must stand in the file.
    pub count: usize,
}

impl Replacement {
    pub fn apply(&self, path: &str, old: &[u8]) -> Result<String, Refusal> {
        let Ok(old) = str::from_utf8(old) else {
            return Err(Refusal::new(path, "it is not UTF-8 text").hint("--get and --put"));
        };

        // A file with CRLF keeps them, though the agent typed plain newlines.
        let is_crlf =
            old.contains('\n') && old.matches('\n').count() == old.matches("\r\n").count();
        let as_file = |text: &str| {
            if is_crlf && !text.contains('\r') {
                text.replace('\n', "\r\n")
            } else {
                text.into()
            }
        };
        let find = as_file(&self.find);
        let with = as_file(&self.with);

        let found = if find.is_empty() {
            0
        } else {
            old.matches(&find).count()
        };
        if found != self.count || found == 0 {
            let hint = if find.contains(REDACTED) && !old.contains(REDACTED) {
                "text that has no masked value in it"
            } else if found == 0 && old.contains(REDACTED) {
                "read the file, and copy the text exactly: a hidden value is matched as [redacted]"
            } else if found == 0 {
                "read the file, and copy the text exactly"
            } else {
                "more of the text around it, or --count"
            };
            let reason = format!(
                "the text to find stands in it {found} times, not {}",
                self.count
            );
            return Err(Refusal::new(path, reason).hint(hint));
        }

        if old.len() + found * with.len() > 2 * MAX_TEXT {
            return Err(Refusal::new(
                path,
                format!("it would grow past the limit of {MAX_TEXT} bytes for text"),
            ));
        }
        Ok(old.replace(&find, &with))
    }
}
