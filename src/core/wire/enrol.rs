//! The two lines that pass between `corvid-gate install --await-proof` and `enrol`.

/// The install's last line of output, once its changes are in place.
pub const AWAITS_PROOF: &str = "corvid-gate awaits the proof";

/// The answer that makes them last. On any other, or none, they are taken back.
pub const KEEP: &str = "keep";
