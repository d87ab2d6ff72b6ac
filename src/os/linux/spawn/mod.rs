//! Starting a confined command without copying the gate's memory.

pub mod child;
mod confine;
pub mod launch;
mod start;
