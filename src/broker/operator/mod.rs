//! Serving `corvid-admin`. Only this folder can approve a call, add a grant or change the policy.

mod apply;
mod connection;
mod credentials;
mod decisions;
mod describe;
mod editor;
mod examine;
mod gate_record;
mod hosts;
mod powers;
mod profiles;
mod requests;
mod roles;
mod rotate;
mod secrets;

pub use self::connection::serve;
pub use self::editor::Editor;
pub use self::powers::Operator;
pub use self::rotate::Rotations;
