//! `corvid-admin host` and `credential`.

mod change;
mod command;
mod credentials;
mod import;
mod lookup;
mod pin;
mod table;

pub use command::run;
pub use credentials::credential;
pub use lookup::{all, among, find, select};
pub use table::table;
