//! What agents ask to have allowed. A proposal is only text until the operator accepts the very
//! difference that they saw.
//!
//! The code that serves agents gets the [`Inbox`], and the operator's gets the [`Desk`].

mod desk;
mod handles;
mod inbox;
mod meaning;
mod proposed;
mod review;
mod role_keys;
mod store;

pub use self::desk::Desk;
pub use self::handles::open;
pub use self::inbox::Inbox;
