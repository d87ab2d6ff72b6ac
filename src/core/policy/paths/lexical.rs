//! Paths put together from their text, with no look at a server.

use std::path::{Component, Path, PathBuf};

/// `path` with a leading `~` replaced.
pub fn in_home(home: &Path, path: &str) -> PathBuf {
    let Some(rest) = path.strip_prefix('~') else {
        return path.into();
    };

    let mut full = home.as_os_str().to_owned();
    full.push(rest);
    full.into()
}

/// Appends `rest` as `cd` reads it, where `..` removes the name before it.
pub fn extend_lexically(path: &mut PathBuf, rest: &Path) {
    for part in rest.components() {
        match part {
            Component::ParentDir => {
                path.pop();
            }
            Component::CurDir => {}
            part => path.push(part),
        }
    }
}
