//! The server's OpenSSH: its configuration, what it makes of that, and the running daemon.

mod config;
mod daemon;
mod settings;

pub use config::{Block, Sshd};
pub use daemon::{Daemon, check_is_openssh};
pub use settings::Settings;
