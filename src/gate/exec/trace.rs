//! What a line's programs leave behind them, for the log and for tidying.

use std::collections::BTreeSet;

use super::temp::TempDir;

#[derive(Default)]
pub struct Trace {
    /// Each program that was started, with the arguments that it really got.
    pub argv: Vec<Vec<String>>,
    /// Each kind of confinement that was really applied.
    pub confinements: BTreeSet<String>,
    /// Temporary folders that are removed only after the caller has its answer.
    pub litter: Vec<TempDir>,
}

impl Trace {
    /// None if no program was started.
    pub fn confinement(&self) -> Option<String> {
        if self.confinements.is_empty() {
            return None;
        }
        let kinds: Vec<_> = self.confinements.iter().map(String::as_str).collect();
        Some(kinds.join(", "))
    }
}
