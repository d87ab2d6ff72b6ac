//! Writing the audit log. `local::audit_log` reads it.

mod log;
mod recorder;

pub use self::log::Log;
pub use self::recorder::Recorder;
