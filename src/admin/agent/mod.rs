//! An agent on this machine: its profile, its client's settings, its sandbox, and what else its
//! account can reach.

mod account;
mod connect;
mod exposure;
mod hidden;
mod launch;
mod profiles;

pub use account::examine_account;
pub use connect::connect;
pub use launch::launch;
pub use profiles::profile;
