//! The few classic BPF instructions that a filter needs, and tests made of them.
//!
//! A jump gives how many instructions to skip if its test holds, and how many if it does not.

use libc::*;

#[cfg(target_arch = "x86_64")]
pub const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

pub const ALLOW: u32 = SECCOMP_RET_ALLOW;
pub const ASK: u32 = SECCOMP_RET_USER_NOTIF;

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

pub type Code = Vec<sock_filter>;

pub fn errno(code: c_int) -> u32 {
    SECCOMP_RET_ERRNO | code as u32
}

/// The start of a program. Under another architecture's convention the same number is another
/// call, so such a call kills its process.
pub fn load_native_number() -> Code {
    vec![
        load(ARCHITECTURE),
        jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
        ret(SECCOMP_RET_KILL_PROCESS),
        load_number(),
    ]
}

pub fn if_argument_in(index: u32, values: &[u32], then: u32, otherwise: u32) -> Code {
    let mut code = vec![load_low(index)];
    code.extend(if_loaded_in(values, then, otherwise));
    code
}

pub fn if_loaded_in(values: &[u32], then: u32, otherwise: u32) -> Code {
    let mut code = skip_one_if_in(values);
    code.push(ret(otherwise));
    code.push(ret(then));
    code
}

/// Skips the instruction that follows these, if what is loaded is one of `values`.
pub fn skip_one_if_in(values: &[u32]) -> Code {
    let mut code = Vec::with_capacity(values.len() + 2);
    for (index, &value) in values.iter().enumerate() {
        code.push(jump(BPF_JEQ, value, (values.len() - index) as u8, 0));
    }
    code
}

pub fn if_argument_has_any(index: u32, bits: c_int, then: u32, otherwise: u32) -> Code {
    vec![
        load_low(index),
        jump(BPF_JSET, bits as u32, 0, 1),
        ret(then),
        ret(otherwise),
    ]
}

pub fn load_number() -> sock_filter {
    load(NUMBER)
}

/// The low half of an argument, which is all that the kernel reads of an `int`. Both architectures
/// are little-endian.
pub fn load_low(index: u32) -> sock_filter {
    load(ARGUMENTS + 8 * index)
}

pub fn load_high(index: u32) -> sock_filter {
    load(ARGUMENTS + 8 * index + 4)
}

pub fn mask(bits: u32) -> sock_filter {
    statement(BPF_ALU | BPF_AND | BPF_K, bits)
}

pub fn ret(action: u32) -> sock_filter {
    statement(BPF_RET | BPF_K, action)
}

pub fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        jt,
        jf,
        ..statement(BPF_JMP | test | BPF_K, k)
    }
}

/// `BPF_RET`, `BPF_JMP` and so on.
pub fn class(instruction: sock_filter) -> u32 {
    u32::from(instruction.code) & 7
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}
