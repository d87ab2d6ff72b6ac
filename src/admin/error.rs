//! Why a command did not succeed.

use std::fmt;

use crate::core::wire::operator::Failure;

#[derive(Debug, PartialEq)]
pub enum Error {
    Message(String),
    /// The command names something that does not exist.
    NotFound(String),
    /// A private key is encrypted, and no passphrase came with it.
    KeyNeedsPassphrase,
    /// There is nothing to add: another program has said why, or the output's reader has left.
    Silent,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::Message(message) => Error::Message(message),
            Failure::NotFound(message) => Error::NotFound(message),
        }
    }
}

/// From any standard error, and from text.
impl<T: Into<Box<dyn std::error::Error>>> From<T> for Error {
    fn from(error: T) -> Error {
        Error::Message(error.into().to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Message(message) | Error::NotFound(message) => f.write_str(message),
            Error::KeyNeedsPassphrase => f.write_str(
                "the key has a passphrase: run this at a terminal, or use --key-passphrase-env",
            ),
            Error::Silent => Ok(()),
        }
    }
}
