//! Option values that are spelled as in the policy and the log.

use serde::de::DeserializeOwned;

/// A value by the name that it has in files.
pub fn named<T: DeserializeOwned>(name: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(name.into())
}
