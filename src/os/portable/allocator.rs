//! An allocator for the programs that handle secrets.

use std::alloc::{GlobalAlloc, Layout, System};

/// Wipes every block as it is freed, which reaches the copies that libraries make of a key or
/// password.
pub struct WipingAllocator;

// SAFETY: this only forwards to the system allocator. The default `realloc` allocates, copies and
// frees, so it wipes too.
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
