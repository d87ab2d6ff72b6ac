//! The files that the three programs of the operator's machine share.

pub mod audit_log;
pub mod config_file;
pub mod home;
pub mod passphrase;
