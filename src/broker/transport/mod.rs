//! Reaching servers. Nothing here decides whether a call may run.

mod connect;
mod event;
mod greeting;
mod health;
mod link;
mod links;
mod login;
pub mod plain;
mod session;
mod turns;

pub use self::connect::{Cause, Connection, Failed, open_session, ping, probe};
pub use self::event::{Event, GRACE, wait_awake};
pub use self::greeting::Stage;
pub use self::health::Health;
pub use self::link::Link;
pub use self::links::Links;
pub use self::login::REFUSED_LOGIN;
pub use self::session::{Exchange, Session};
