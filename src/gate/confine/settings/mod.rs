//! Programs whose own settings on the server say what else they need.

pub mod git;
pub mod kubeconfig;

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::core::policy::MAX_FILE;

/// A settings file's text, or nothing. Someone else may have put it there, so a pipe or a device is
/// not read.
fn text_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file()
        && let Ok(file) = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
    {
        // The program meets the same error, and reports it.
        let _ = file.take(MAX_FILE).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
