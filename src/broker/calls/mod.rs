//! The path that every call takes. Each step gives the value that the next one needs:
//!
//! | File | Gives | Which proves |
//! |---|---|---|
//! | `admission.rs` | `Admitted` | The policy lets this profile send this line to this host. |
//! | `resolve.rs` | `Resolved` | If anyone may be asked, the server has said where its paths lead. |
//! | `clearance.rs` | `Authority` | Nobody need be asked, or an operator or a grant said yes. |
//! | `authorised.rs` | `Authorised` | Both still hold, under the policy as it is now. |
//! | `authorised.rs` | `Recorded` | Its start is in the audit log. |
//! | `transfer.rs` | | It takes only a `Recorded`, and is what signs and sends. |
//!
//! `pipeline.rs` goes through them in that order.

mod admission;
mod authorised;
mod clearance;
mod feed;
mod fleet;
mod input;
pub mod job;
mod order;
mod outflow;
mod pipeline;
mod push;
mod rates;
mod resolve;
mod servers;
mod settle;
mod shown_paths;
pub mod stand_ins;
mod start;
mod transfer;
mod work;

pub use self::admission::{Admission, Admitted};
pub use self::clearance::Breadth;
pub use self::fleet::{Fleet, Part};
pub use self::input::{Spool, Stdin};
pub use self::order::Order;
pub use self::pipeline::{Calls, Entered};
pub use self::servers::Servers;
pub use self::work::Work;
