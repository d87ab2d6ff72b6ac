//! `test -LETTER PATH`, as bash answers it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use nix::fcntl::AtFlags;
use nix::unistd::{AccessFlags, faccessat};

use crate::os::{self, Links};

pub fn holds(cwd: &File, letter: char, path: &Path) -> io::Result<bool> {
    let links = match letter {
        'L' | 'h' => Links::Keep,
        _ => Links::Follow,
    };
    let found = os::open_path(Some(cwd), path, links)?.metadata()?;
    let may = |access| faccessat(cwd, path, access, AtFlags::AT_EACCESS).is_ok();

    Ok(match letter {
        'f' => found.is_file(),
        'd' => found.is_dir(),
        'L' | 'h' => found.is_symlink(),
        'S' => found.file_type().is_socket(),
        'p' => found.file_type().is_fifo(),
        'b' => found.file_type().is_block_device(),
        'c' => found.file_type().is_char_device(),
        's' => found.len() > 0,
        'r' => may(AccessFlags::R_OK),
        'w' => may(AccessFlags::W_OK),
        'x' => may(AccessFlags::X_OK),
        _ => true,
    })
}
