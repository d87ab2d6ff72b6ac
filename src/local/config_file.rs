//! The keys of `corvid.toml`. The broker parses the file into these types, and an editor's schema
//! is derived from them, so each doc comment on a key is what an operator reads.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use toml::Spanned;

use crate::core::wire::operator::Safety;

/// A value, and where it stands in the file.
pub type Text = Spanned<String>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "corvid.toml")]
pub struct ConfigSpec {
    /// For connecting and logging in.
    #[schemars(with = "Option<String>", extend("default" = "15s"))]
    pub connect_timeout: Option<Text>,
    /// How long a call waits for the operator.
    #[schemars(with = "Option<String>", extend("default" = "15m"))]
    pub approval_timeout: Option<Text>,
    /// A program, by its full path, and its arguments. It gets each waiting call as JSON.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub notify: Vec<Text>,
    /// Hosts, by name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, HostSpec>")]
    pub hosts: BTreeMap<Text, HostSpec>,
    /// Agent profiles, by name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, AgentSpec>")]
    pub agents: BTreeMap<Text, AgentSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostSpec {
    /// A host name or an IP address.
    #[schemars(with = "String")]
    pub address: Text,
    /// The SSH port.
    #[schemars(extend("default" = 22))]
    pub port: Option<NonZeroU16>,
    /// The account on the server.
    #[schemars(with = "String")]
    pub user: Text,
    /// The pin: SHA256:..., with or without the algorithm before it.
    #[schemars(with = "String")]
    pub host_key: Text,
    /// The name of a file in roles/.
    #[schemars(with = "String")]
    pub role: Text,
    /// Another name that agents may use.
    #[schemars(with = "Option<String>")]
    pub label: Option<Text>,
    /// For granting and choosing hosts together.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub tags: Vec<Text>,
    /// Which classes ask for approval.
    #[serde(default)]
    pub safety: Safety,
    /// With safety free, admin commands do not ask either.
    #[serde(default)]
    pub waive_admin: bool,
    /// Refuse every call.
    #[serde(default)]
    pub disabled: bool,
    /// A count in a window, such as "60/1m".
    #[schemars(with = "Option<String>")]
    pub rate: Option<Text>,
    /// It has no gate.
    #[serde(default)]
    pub plain: bool,
    /// The host that it is reached through.
    #[schemars(with = "Option<String>")]
    pub jump: Option<Text>,
    /// The name of a shared credential.
    #[schemars(with = "Option<String>")]
    pub credential: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentSpec {
    /// The Unix account that the agent runs as.
    #[schemars(with = "String")]
    pub user: Text,
    /// The hash of its CORVID_SSH_TOKEN.
    #[schemars(with = "Option<String>")]
    pub token_sha256: Option<Text>,
    /// Host names, tag:TAG or *.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<Text>,
    /// Refuse it every write and admin command.
    #[serde(default)]
    pub only_reads: bool,
    /// The only templates that it may use. A final * matches the rest of a name.
    pub templates: Option<Vec<String>>,
    /// Refuse every call.
    #[serde(default)]
    pub disabled: bool,
    /// A count in a window, such as "60/1m".
    #[schemars(with = "Option<String>")]
    pub rate: Option<Text>,
    /// Calls that may wait for approval at once.
    #[schemars(extend("default" = 20))]
    pub max_waiting: Option<usize>,
    /// Where a put may read and a get may write. "." is the working folder.
    #[schemars(with = "Option<Vec<String>>", extend("default" = ["."]))]
    pub local_folders: Option<Vec<Text>>,
    /// The largest put.
    #[schemars(with = "Option<String>", extend("default" = "50MB"))]
    pub max_upload: Option<Text>,
}

pub fn schema() -> serde_json::Value {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings
        .into_generator()
        .into_root_schema_for::<ConfigSpec>()
        .into()
}
