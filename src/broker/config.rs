//! `corvid.toml` and the roles, checked and compiled into the policy that the broker runs.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::User;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::input::MAX_HELD_INPUT;
use super::pin::Pin;
use crate::core::policy::{Problem, Role, Source, parse_duration, parse_size};
use crate::core::wire::operator::Safety;
use crate::local::home::Home;

const MAX_HOPS: usize = 4;

type Text = Spanned<String>;

/// The text of the policy's files.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub config: String,
    pub roles: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ConfigSpec {
    connect_timeout: Option<Text>,
    approval_timeout: Option<Text>,
    notify: Vec<Text>,
    hosts: BTreeMap<Text, HostSpec>,
    agents: BTreeMap<Text, AgentSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostSpec {
    address: Text,
    port: Option<std::num::NonZeroU16>,
    user: Text,
    host_key: Text,
    role: Text,
    label: Option<Text>,
    #[serde(default)]
    tags: Vec<Text>,
    #[serde(default)]
    safety: Safety,
    #[serde(default)]
    waive_admin: bool,
    #[serde(default)]
    disabled: bool,
    rate: Option<Text>,
    #[serde(default)]
    plain: bool,
    jump: Option<Text>,
    credential: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AgentSpec {
    user: Text,
    token_sha256: Option<Text>,
    #[serde(default)]
    hosts: Vec<Text>,
    #[serde(default)]
    only_reads: bool,
    templates: Option<Vec<String>>,
    #[serde(default)]
    disabled: bool,
    rate: Option<Text>,
    max_waiting: Option<usize>,
    local_folders: Option<Vec<Text>>,
    max_upload: Option<Text>,
}

#[derive(Default)]
pub struct Policy {
    pub connect_timeout: Duration,
    pub approval_timeout: Duration,
    pub notify: Vec<String>,
    /// By name in lower case.
    pub hosts: BTreeMap<String, Rc<Host>>,
    /// By label and by address, in lower case.
    pub aliases: HashMap<String, Vec<Rc<Host>>>,
    pub profiles: BTreeMap<String, Rc<Profile>>,
    pub roles: BTreeMap<String, Arc<Role>>,
}

pub struct Host {
    pub name: String,
    pub target: Target,
    pub role: Arc<Role>,
    pub label: Option<String>,
    pub tags: Vec<String>,
    pub safety: Safety,
    pub waive_admin: bool,
    pub disabled: bool,
    pub rate: Option<Rate>,
    pub plain: bool,
    /// The host that it is reached through.
    pub jump: Option<String>,
    /// The name of a shared credential.
    pub credential: Option<String>,
}

/// Whom a credential is shown to. If any of this changes, the credential is detached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub address: String,
    pub port: u16,
    pub user: String,
    pub pin: Pin,
}

pub struct Profile {
    pub name: String,
    /// None if the account no longer exists, which leaves the profile to nobody.
    pub uid: Option<u32>,
    pub token_sha256: Option<String>,
    /// Names in lower case, `tag:NAME` and `*`.
    pub hosts: std::collections::BTreeSet<String>,
    pub only_reads: bool,
    pub templates: Option<Vec<String>>,
    pub disabled: bool,
    pub rate: Option<Rate>,
    pub max_waiting: usize,
    /// Full paths, `~/...`, or `.` for the caller's working folder.
    pub local_folders: Vec<String>,
    pub max_upload: u64,
}

#[derive(Clone, Copy)]
pub struct Rate {
    pub count: usize,
    pub window: Duration,
}

impl Policy {
    pub fn compile(files: &Files, home: &Home) -> Result<Policy, String> {
        let mut roles = BTreeMap::new();
        for (name, text) in &files.roles {
            let role = Role::parse(
                name,
                Source::new(&home.role_file(name).to_string_lossy(), text),
            );
            roles.insert(
                name.clone(),
                Arc::new(role.map_err(|error| error.to_string())?),
            );
        }
        let path = home.config_file().display().to_string();
        let source = Source::new(&path, &files.config);
        let policy = source.parse().and_then(|spec| {
            Policy::from_spec(spec, roles).map_err(|problem| source.explain(problem))
        });
        policy.map_err(|error| error.to_string())
    }

    fn from_spec(spec: ConfigSpec, roles: BTreeMap<String, Arc<Role>>) -> Result<Policy, Problem> {
        if let Some(program) = spec
            .notify
            .first()
            .filter(|program| !program.get_ref().starts_with('/'))
        {
            return Err(Problem::at(
                program,
                "name the program by its full path: notify = [\"/path/to/program\", \"argument\"]",
            ));
        }
        let mut policy = Policy {
            connect_timeout: optional(&spec.connect_timeout, parse_duration)?
                .unwrap_or(Duration::from_secs(15)),
            approval_timeout: optional(&spec.approval_timeout, parse_duration)?
                .unwrap_or(Duration::from_secs(15 * 60)),
            notify: spec.notify.into_iter().map(Spanned::into_inner).collect(),
            roles,
            ..Policy::default()
        };
        for (name, spec) in &spec.hosts {
            let host = Rc::new(policy.host_from(name, spec)?);
            if policy
                .hosts
                .insert(host.name.to_lowercase(), host.clone())
                .is_some()
            {
                return Err(Problem::at(
                    name,
                    "another host has this name in other letter case: rename one",
                ));
            }
            let aliases: std::collections::BTreeSet<_> = host
                .label
                .iter()
                .chain([&host.target.address])
                .map(|alias| alias.to_lowercase())
                .collect();
            aliases
                .into_iter()
                .for_each(|alias| policy.aliases.entry(alias).or_default().push(host.clone()));
        }
        for jump in spec.hosts.values().filter_map(|host| host.jump.as_ref()) {
            let mut hops = std::iter::successors(Some(jump.get_ref().to_lowercase()), |name| {
                policy.hosts.get(name)?.jump.clone()
            });
            if !hops
                .by_ref()
                .take(MAX_HOPS)
                .all(|name| policy.hosts.contains_key(&name))
                || hops.next().is_some()
            {
                return Err(Problem::at(
                    jump,
                    format!(
                        "`jump` must name another host, with no cycle and at most {MAX_HOPS} hops"
                    ),
                ));
            }
        }
        for (name, spec) in spec.agents {
            let profile = policy.profile_from(&name, spec)?;
            let twin = |other: &&Rc<Profile>| {
                profile.uid.is_some()
                    && (other.uid, &other.token_sha256) == (profile.uid, &profile.token_sha256)
            };
            if let Some(other) = policy.profiles.values().find(twin) {
                let advice = "give one a token, with `corvid-admin agent add --token`";
                return Err(Problem::at(
                    &name,
                    format!(
                        "the profile `{}` is for the same account: {advice}",
                        other.name
                    ),
                ));
            }
            policy
                .profiles
                .insert(profile.name.clone(), Rc::new(profile));
        }
        Ok(policy)
    }

    fn host_from(&self, name: &Text, spec: &HostSpec) -> Result<Host, Problem> {
        let role = |name: &String| {
            self.roles.get(name).cloned().ok_or_else(|| {
                format!("there is no role `{name}`: write roles/{name}.toml, or correct the name")
            })
        };
        let label = |text: &str| match text.len() <= 128
            && !text.is_empty()
            && crate::core::line::visible(text) == text
        {
            true => Ok(text.to_string()),
            false => Err("a label is 1 to 128 bytes of printable text".to_string()),
        };
        Ok(Host {
            name: Problem::check(name, |name| check_name(name))?,
            target: Target {
                address: Problem::check(&spec.address, |address| check_address(address))?,
                port: spec.port.map_or(22, u16::from),
                user: Problem::check(&spec.user, |user| check_user(user))?,
                pin: Problem::check(&spec.host_key, |text| text.parse())?,
            },
            role: Problem::check(&spec.role, role)?,
            label: optional(&spec.label, label)?,
            tags: spec
                .tags
                .iter()
                .map(|tag| Problem::check(tag, |tag| check_name(tag)))
                .collect::<Result<_, _>>()?,
            safety: spec.safety,
            waive_admin: spec.waive_admin,
            disabled: spec.disabled,
            rate: optional(&spec.rate, parse_rate)?,
            plain: spec.plain,
            jump: spec.jump.as_ref().map(|name| name.get_ref().to_lowercase()),
            credential: optional(&spec.credential, check_name)?,
        })
    }

    fn profile_from(&self, name: &Text, spec: AgentSpec) -> Result<Profile, Problem> {
        let grant = |text: &String| match text.to_lowercase() {
            grant
                if grant == "*" || grant.starts_with("tag:") || self.hosts.contains_key(&grant) =>
            {
                Ok(grant)
            }
            _ => Err(format!(
                "there is no host `{text}`: write a host's name, \"tag:NAME\" or \"*\""
            )),
        };
        let token = |text: &str| match text.len() == 64
            && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            true => Ok(text.to_ascii_lowercase()),
            false => Err("write the token's SHA-256 as 64 hex digits, not the token".to_string()),
        };
        let folder = |text: &String| {
            match text == "." || text == "~" || text.starts_with('/') || text.starts_with("~/")
        {
            true => Ok(text.clone()),
            false => {
                Err("write a full path, one that starts with ~/, or \".\" for the agent's working folder".to_string())
            }
        }
        };
        let upload = |text: &str| match parse_size(text)? {
            size @ ..=MAX_HELD_INPUT => Ok(size),
            _ => {
                Err("an upload is held in memory until it is sent, so the most is 2GiB".to_string())
            }
        };
        Ok(Profile {
            name: Problem::check(name, |name| check_name(name))?,
            uid: uid_of(spec.user.get_ref()),
            token_sha256: optional(&spec.token_sha256, token)?,
            hosts: spec
                .hosts
                .iter()
                .map(|text| Problem::check(text, grant))
                .collect::<Result<_, _>>()?,
            only_reads: spec.only_reads,
            templates: spec.templates,
            disabled: spec.disabled,
            rate: optional(&spec.rate, parse_rate)?,
            max_waiting: spec.max_waiting.unwrap_or(20),
            local_folders: spec.local_folders.map_or(Ok(vec![".".into()]), |list| {
                list.iter()
                    .map(|text| Problem::check(text, folder))
                    .collect()
            })?,
            max_upload: optional(&spec.max_upload, upload)?.unwrap_or(50_000_000),
        })
    }

    pub fn host(&self, name: &str) -> Result<&Rc<Host>, String> {
        self.hosts
            .get(&name.to_lowercase())
            .ok_or_else(|| format!("there is no host `{name}`: see corvid-admin host list"))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}@{}:{} {}",
            self.user, self.address, self.port, self.pin
        )
    }
}

impl Profile {
    pub fn may_use(&self, template: &str) -> bool {
        let covers = |entry: &String| {
            entry == template
                || entry
                    .strip_suffix('*')
                    .is_some_and(|start| template.starts_with(start))
        };
        self.templates
            .as_ref()
            .is_none_or(|listed| listed.iter().any(covers))
    }

    pub fn sees(&self, host: &Host) -> bool {
        self.hosts.contains(&host.name.to_lowercase())
            || self.hosts.contains("*")
            || host
                .tags
                .iter()
                .any(|tag| self.hosts.contains(&format!("tag:{}", tag.to_lowercase())))
    }
}

fn optional<T>(
    value: &Option<Text>,
    check: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Problem> {
    value
        .as_ref()
        .map(|value| Problem::check(value, |text| check(text)))
        .transpose()
}

pub fn uid_of(user: &str) -> Option<u32> {
    User::from_name(user)
        .ok()
        .flatten()
        .map(|user| user.uid.as_raw())
        .or_else(|| user.parse().ok())
}

pub fn user_name(uid: u32) -> String {
    User::from_uid(uid.into())
        .ok()
        .flatten()
        .map_or_else(|| uid.to_string(), |user| user.name)
}

/// For hosts, roles, profiles, tags and secrets.
pub fn check_name(name: &str) -> Result<String, String> {
    let plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if plain
        && name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.eq_ignore_ascii_case("all")
    {
        return Ok(name.into());
    }
    Err(format!(
        "`{name}` cannot be a name: use up to 64 letters, digits, . _ and -, starting with a letter or digit, and not `all`"
    ))
}

fn check_address(address: &str) -> Result<String, String> {
    let is_name = !address.is_empty()
        && address
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_name || address.parse::<std::net::Ipv6Addr>().is_ok() {
        return Ok(address.to_ascii_lowercase());
    }
    Err(format!(
        "`{address}` is not a host name or an IP address: `user` and `port` have keys of their own"
    ))
}

fn check_user(user: &str) -> Result<String, String> {
    match user.is_empty() || user.contains(|c: char| c.is_control()) {
        true => Err("write the name of the account on the server".into()),
        false => Ok(user.into()),
    }
}

fn parse_rate(text: &str) -> Result<Rate, String> {
    let rate = text.split_once('/').and_then(|(count, window)| {
        Some(Rate {
            count: count
                .trim()
                .parse()
                .ok()
                .filter(|count| (1..=1_000_000).contains(count))?,
            window: parse_duration(window.trim()).ok()?,
        })
    });
    rate.ok_or_else(|| format!("`{text}` is not a count in a window: write it like \"60/1m\""))
}
