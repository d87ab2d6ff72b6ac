//! What the gate keeps on the server: its log, and a claim for each write.

mod call_record;
mod claims;
mod entry;
mod folder;
mod log;
mod origin;

pub use self::call_record::{CallRecord, Recorded};
pub use self::claims::Claims;
pub use self::entry::{Decision, Event, Mode};
pub use self::folder::StateFolder;
pub use self::log::{Detail, Durability, Log};
pub use self::origin::Origin;
