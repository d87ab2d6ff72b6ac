//! Random bytes.

/// Bytes from the kernel's generator, which cannot fail once the machine has booted.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel's random number generator failed");
    bytes
}
