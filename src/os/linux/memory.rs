//! Memory for secrets: locked, left out of dumps, and wiped.

use std::ops::{Deref, DerefMut};
use std::{io, ptr, slice};

use crate::os::portable::result::checked;

/// Stops other processes of this account from tracing this one or reading its memory, and stops
/// core dumps.
pub fn forbid_inspection() -> io::Result<()> {
    Ok(nix::sys::prctl::set_dumpable(false)?)
}

/// Bytes in pages of their own, which are never swapped out or dumped, and are wiped on drop.
pub struct Locked {
    start: *mut u8,
    len: usize,
}

// SAFETY: `Locked` owns its mapping as a `Box<[u8]>` owns its allocation.
unsafe impl Send for Locked {}
// SAFETY: as above; shared access only reads.
unsafe impl Sync for Locked {}

impl Locked {
    pub fn zeroed(len: usize) -> io::Result<Locked> {
        let size = len.max(1);
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

        // SAFETY: a fresh anonymous mapping aliases nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), size, protection, flags, -1, 0) };
        checked(start as isize)?;
        // From here on, a failure unmaps it.
        let locked = Locked {
            start: start.cast(),
            len,
        };

        // SAFETY: the call names exactly that mapping.
        checked(unsafe { libc::madvise(start, size, libc::MADV_DONTDUMP) })?;
        // SAFETY: as above.
        checked(unsafe { libc::mlock(start, size) }).map_err(|error| {
            io::Error::other(format!(
                "cannot lock memory for keys ({error}): raise the limit that `ulimit -l` shows"
            ))
        })?;
        Ok(locked)
    }

    pub fn copy_of(bytes: &[u8]) -> io::Result<Locked> {
        let mut locked = Locked::zeroed(bytes.len())?;
        locked.copy_from_slice(bytes);
        Ok(locked)
    }
}

impl Deref for Locked {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping holds `len` initialised bytes until drop.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `&mut self` makes this the only reference.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and is not used again.
        unsafe {
            libc::explicit_bzero(self.start.cast(), self.len);
            libc::munmap(self.start.cast(), self.len.max(1));
        }
    }
}
