//! The operator's side of the broker: starting it, proving the passphrase to it, and stopping it.

mod service;
mod session;
mod spawn;

pub use service::{start, stop};
pub use session::{Broker, Proof};
