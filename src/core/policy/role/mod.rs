//! TOML to a role. `spec` is the file's shape, and `definition` is where it is compiled.

mod added_needs;
#[cfg(feature = "client")]
pub mod check;
mod compile;
pub mod definition;
#[cfg(feature = "client")]
pub mod describe;
#[cfg(feature = "client")]
pub mod form;
pub mod items;
pub mod lists;
pub mod needs;
pub mod options;
pub mod packs;
pub mod params;
mod placeholders;
#[cfg(feature = "client")]
pub mod schema;
pub mod sight;
pub mod source;
pub mod spec;
pub mod template;
pub mod trials;
pub mod units;
