//! The filter for an agent that `corvid-admin launch` starts.

use libc::{EPERM, SYS_ioctl, TIOCLINUX, TIOCSTI};

use super::bpf::{ALLOW, errno, if_argument_in, load_number, ret, skip_one_if_in};

/// The other calls that have these numbers take no such value as the requests below.
const IOCTL_NUMBERS: [u32; 3] = [
    SYS_ioctl as u32, // here
    54,               // for 32-bit programs
    0x4000_0202,      // for x32 programs
];

const TYPING: [u32; 2] = [
    TIOCSTI as u32,   // puts a character in a terminal's input
    TIOCLINUX as u32, // pastes a console's selection
];

/// A filter, as bubblewrap takes it, under which nothing can type into its terminal for the shell
/// outside to run.
pub fn no_typing_filter() -> Vec<u8> {
    let mut program = vec![load_number()];
    program.extend(skip_one_if_in(&IOCTL_NUMBERS));
    program.push(ret(ALLOW));
    program.extend(if_argument_in(1, &TYPING, errno(EPERM), ALLOW));

    let mut bytes = Vec::new();
    for instruction in program {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    bytes
}
