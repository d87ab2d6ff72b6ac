//! Memory for secrets: locked, left out of dumps, and wiped.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::{Deref, DerefMut};
use std::{io, ptr, slice};

use super::checked;

/// Stops other processes of this account from tracing this one or reading its memory, and stops core dumps.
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
        let (protection, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        // SAFETY: a fresh anonymous mapping aliases nothing, and the later calls name exactly that mapping.
        unsafe {
            let start = checked(
                libc::mmap(ptr::null_mut(), len.max(1), protection, flags, -1, 0) as isize,
            )? as *mut u8;
            let locked = Locked { start, len };
            checked(libc::madvise(start.cast(), len.max(1), libc::MADV_DONTDUMP))?;
            checked(libc::mlock(start.cast(), len.max(1))).map_err(|error| {
                io::Error::other(format!(
                    "cannot lock memory for keys ({error}): raise the limit that `ulimit -l` shows"
                ))
            })?;
            Ok(locked)
        }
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

/// Wipes every block as it is freed, which reaches the copies that libraries make of a key or password.
pub struct WipingAllocator;

// SAFETY: this only forwards to the system allocator. The default `realloc` allocates, copies and frees, so it wipes too.
unsafe impl GlobalAlloc for WipingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` is a live allocation of this layout.
        unsafe {
            libc::explicit_bzero(block.cast(), layout.size());
            System.dealloc(block, layout);
        }
    }
}
