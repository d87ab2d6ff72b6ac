//! The C library's wildcards.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::LazyLock;

/// The locale in which `?` is a character, not a byte. Loading it reads files, so that waits until
/// it is needed.
// SAFETY: the name is a NUL-terminated string, and there is no base locale.
static UTF8: LazyLock<usize> = LazyLock::new(|| unsafe {
    libc::newlocale(libc::LC_CTYPE_MASK, c"C.UTF-8".as_ptr(), ptr::null_mut()) as usize
});

/// Whether one name matches a shell wildcard pattern.
pub fn wildcard_matches(pattern: &str, name: &OsStr) -> bool {
    let Ok(pattern) = CString::new(pattern) else {
        return false;
    };
    let Ok(name) = CString::new(name.as_bytes()) else {
        return false;
    };

    let is_ascii = pattern.as_bytes().is_ascii() && name.as_bytes().is_ascii();
    let locale = if is_ascii {
        ptr::null_mut()
    } else {
        *UTF8 as libc::locale_t
    };

    // SAFETY: the strings outlive the call, and the locale is null (no change) or one that is never
    // freed.
    unsafe {
        let before = libc::uselocale(locale);
        let matches = libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0;
        libc::uselocale(before);
        matches
    }
}
