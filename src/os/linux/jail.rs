//! Confining a child of the broker to computing on its standard input and output.

use std::io;

use libc::*;

use super::seccomp::bpf::{self, ALLOW, errno};
use crate::os::portable::result::checked;

/// With these, a process can open nothing, start nothing, and reach no other process.
const COMPUTING: &[c_long] = &[
    // The descriptors that it has.
    SYS_read,
    SYS_write,
    SYS_close,
    // Its own memory.
    SYS_brk,
    SYS_madvise,
    SYS_mmap,
    SYS_mremap,
    SYS_munmap,
    // What the standard library needs for a hash table, a lock and the end.
    SYS_getrandom,
    SYS_futex,
    SYS_sigaltstack,
    SYS_exit_group,
];

/// It holds for the calling thread, so the process must have no other. It cannot be undone.
pub fn only_compute() -> io::Result<()> {
    let numbers: Vec<_> = COMPUTING.iter().map(|&number| number as u32).collect();
    let mut code = bpf::load_native_number();
    code.extend(bpf::if_loaded_in(&numbers, ALLOW, errno(EPERM)));
    let program = sock_fprog {
        len: code.len() as u16,
        filter: code.as_mut_ptr(),
    };

    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: `program` describes `code`, which the kernel copies during the call.
    checked(unsafe {
        syscall(
            SYS_seccomp,
            SECCOMP_SET_MODE_FILTER,
            0usize,
            &raw const program,
        )
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::ErrorKind::PermissionDenied;
    use std::net::UdpSocket;
    use std::sync::mpsc;

    #[test]
    fn a_thread_that_only_computes_can_open_no_file_and_no_socket() {
        let attempts = || {
            [
                File::open("/dev/null").err(),
                UdpSocket::bind("127.0.0.1:0").err(),
            ]
        };
        assert!(attempts().iter().all(Option::is_none));

        let (sender, results) = mpsc::channel();
        std::thread::spawn(move || {
            super::only_compute().unwrap();
            sender.send(attempts()).unwrap();
            // It may not end either, but with the whole process.
            loop {
                std::thread::park();
            }
        });

        for error in results.recv().unwrap() {
            assert_eq!(error.unwrap().kind(), PermissionDenied);
        }
    }
}
