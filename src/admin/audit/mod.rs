//! What the operator does with the audit log. All of it reads through `local::audit_log`.

mod command;
mod export;
mod list;
mod reconcile;
mod records;
mod selection;
mod suggest;
mod verify;

pub use command::run;
pub use export::{Export, Format};
pub use list::{as_row, write_all};
pub use records::unreadable;
pub use selection::Selection;
pub use suggest::suggest;
pub use verify::verify;
