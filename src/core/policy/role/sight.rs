//! What a command may see of secrets.

use serde::Deserialize;

/// What a command gets when it opens a file that has secret values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sight {
    Views,
    /// Its output is taken for an exact copy, so such a file is closed.
    ExactOrNothing,
    /// The file as it is. Its output is hidden instead.
    RealValues,
}

/// What kind of text a program prints, where that may hold secrets.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Prints {
    Report,
    Settings,
    Environment,
    Git,
    Blame,
    Matches,
}

/// Where the value of one of a command's variables is kept on the server.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "client", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// The file that has it.
    pub file: String,
    /// The setting that has it. Without this, it is the file's first line.
    pub key: Option<String>,
}
