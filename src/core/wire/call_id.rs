//! The id of a call.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::core::line::visible;
use crate::os;

/// Names one call, in both logs and to its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct CallId(u64);

impl CallId {
    pub fn random() -> Self {
        CallId(u64::from_ne_bytes(os::random()))
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for CallId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match u64::from_str_radix(text, 16) {
            Ok(id) if text.len() == 16 => Ok(CallId(id)),
            _ => Err(format!(
                "`{}` is not an id: an id is 16 hex digits",
                visible(text)
            )),
        }
    }
}

impl From<CallId> for String {
    fn from(id: CallId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for CallId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
