//! Deciding whether a call may run, from files that the caller cannot have written.

mod checks;
mod controls;
pub mod identity;
mod role_file;
pub mod signers;
pub mod trusted;

pub use self::checks::{Authorised, ToResolve, ToRun, Trust};
pub use self::controls::Controls;
pub use self::role_file::RoleFile;
pub use self::signers::Signers;
