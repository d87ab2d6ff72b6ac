//! The vault: the applied policy and every secret, and the handles by which others reach them.

mod file;
mod handles;
pub mod login_keys;
mod seal;
mod signer;
mod store;

pub use self::file::{Contents, Kind, Login, Secret, load, save};
pub use self::handles::{Applied, Custodian, Logins, share};
pub use self::seal::{Keys, OwnKey};
pub use self::signer::Signer;
pub use self::store::{Opened, Route, Store};
