//! A throwaway machine for each test, in namespaces of its own, and every fixture that tests share.
//! The light lab of `enter.sh` has real sshd, journald and accounts. The server of `boot.sh` has
//! systemd as process 1, and real daemons.
//!
//! `owner` is the operator, `agent` is the agent, and `deploy` is the account on the server.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

mod commands;
mod comparison;
mod enrolment;
mod files;
mod leaks;
mod logs;
mod machine;
mod mcp;
mod operator;
mod output;
mod processes;
mod roles;
mod server;
mod setups;
mod ui;
mod waiting;

pub use self::commands::*;
pub use self::comparison::*;
pub use self::enrolment::*;
pub use self::files::*;
pub use self::leaks::*;
pub use self::logs::*;
pub use self::machine::*;
pub use self::mcp::*;
pub use self::operator::*;
pub use self::output::*;
pub use self::processes::*;
pub use self::roles::*;
pub use self::server::*;
pub use self::setups::*;
pub use self::ui::*;
pub use self::waiting::*;
