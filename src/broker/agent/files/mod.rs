//! File requests: the checks that come before anyone is asked. The transfer itself is an ordinary
//! call.

mod content;
mod difference;
mod local;
mod remote;
mod replacement;
mod request;
mod scan;
mod upload;

pub use self::request::enter;
