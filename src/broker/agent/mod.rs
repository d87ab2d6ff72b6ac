//! Serving `corvid-ssh`. The peer is the agent, so nothing that it sends is trusted.
//!
//! All that this code can reach is in `Services`, and none of that approves, grants, signs a role
//! or changes the policy.

mod caller;
mod each;
mod files;
mod held;
mod intake;
mod line;
mod listing;
mod replies;
mod requests;
mod services;

pub use self::requests::serve;
pub use self::services::{Services, Strangers};
