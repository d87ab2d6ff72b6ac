//! From the text of `corvid.toml` and the roles to the policy. Any error stops all of it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;

use super::model::{Files, Host, MAX_HELD_INPUT, Policy, Profile, Rate, Target};
use super::names::{check_name, is_of_a_name, uid_of};
use crate::core::line::visible;
use crate::core::policy::{Problem, Role, Source, parse_duration, parse_size};
use crate::local::config_file::{AgentSpec, ConfigSpec, HostSpec, Text};
use crate::local::home::Home;

const MAX_HOPS: usize = 4;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_WAITING: usize = 20;
const MAX_UPLOAD: u64 = 50_000_000;

/// `home` only names the files in an error.
pub fn compile(files: &Files, home: &Home) -> Result<Policy, String> {
    let mut roles = BTreeMap::new();
    for (name, text) in &files.roles {
        let path = home.role_file(name).display().to_string();
        let role =
            Role::parse(name, Source::new(&path, text)).map_err(|error| error.to_string())?;
        roles.insert(name.clone(), Arc::new(role));
    }

    let path = home.config_file().display().to_string();
    let source = Source::new(&path, &files.config);
    let spec = source.parse().map_err(|error| error.to_string())?;
    policy_from(spec, roles).map_err(|problem| source.explain(problem).to_string())
}

fn policy_from(spec: ConfigSpec, roles: BTreeMap<String, Arc<Role>>) -> Result<Policy, Problem> {
    if let Some(program) = spec.notify.first()
        && !program.get_ref().starts_with('/')
    {
        let advice =
            r#"name the program by its full path: notify = ["/path/to/program", "argument"]"#;
        return Err(Problem::at(program, advice));
    }

    let connect_timeout = optional(&spec.connect_timeout, parse_duration)?;
    let approval_timeout = optional(&spec.approval_timeout, parse_duration)?;
    let mut policy = Policy {
        connect_timeout: connect_timeout.unwrap_or(CONNECT_TIMEOUT),
        approval_timeout: approval_timeout.unwrap_or(APPROVAL_TIMEOUT),
        notify: spec.notify.into_iter().map(Spanned::into_inner).collect(),
        roles,
        ..Policy::default()
    };

    for (name, host) in &spec.hosts {
        add_host(&mut policy, name, host)?;
    }
    for jump in spec.hosts.values().filter_map(|host| host.jump.as_ref()) {
        Problem::check(jump, |name| check_jump(&policy, name))?;
    }
    for (name, agent) in spec.agents {
        add_profile(&mut policy, &name, agent)?;
    }
    Ok(policy)
}

fn add_host(policy: &mut Policy, name: &Text, spec: &HostSpec) -> Result<(), Problem> {
    let host = Rc::new(host_from(policy, name, spec)?);
    if policy
        .hosts
        .insert(host.name.to_lowercase(), host.clone())
        .is_some()
    {
        let advice = "another host has this name in other letter case: rename one";
        return Err(Problem::at(name, advice));
    }

    let mut aliases = BTreeSet::from([host.target.address.to_lowercase()]);
    if let Some(label) = &host.label {
        aliases.insert(label.to_lowercase());
    }
    for alias in aliases {
        policy.aliases.entry(alias).or_default().push(host.clone());
    }
    Ok(())
}

fn host_from(policy: &Policy, name: &Text, spec: &HostSpec) -> Result<Host, Problem> {
    Ok(Host {
        name: required(name, check_name)?,
        target: Target {
            address: required(&spec.address, check_address)?,
            port: spec.port.map_or(22, u16::from),
            user: required(&spec.user, check_user)?,
            pin: required(&spec.host_key, str::parse)?,
        },
        role: required(&spec.role, |name| role_named(policy, name))?,
        label: optional(&spec.label, check_label)?,
        tags: each(&spec.tags, check_name)?,
        safety: spec.safety,
        waive_admin: spec.waive_admin,
        disabled: spec.disabled,
        rate: optional(&spec.rate, parse_rate)?,
        plain: spec.plain,
        jump: spec.jump.as_ref().map(|name| name.get_ref().to_lowercase()),
        credential: optional(&spec.credential, check_name)?,
    })
}

fn add_profile(policy: &mut Policy, name: &Text, spec: AgentSpec) -> Result<(), Problem> {
    let profile = profile_from(policy, name, spec)?;

    // A caller must lead to one profile, or the order of the file would decide what it may do.
    for other in policy.profiles.values() {
        if profile.uid.is_some() && profile.has_same_caller(other) {
            let advice = format!(
                "the profile `{}` is for the same account: give one a token, with `corvid-admin \
                 agent add --token`",
                other.name
            );
            return Err(Problem::at(name, advice));
        }
    }

    policy
        .profiles
        .insert(profile.name.clone(), Rc::new(profile));
    Ok(())
}

fn profile_from(policy: &Policy, name: &Text, spec: AgentSpec) -> Result<Profile, Problem> {
    Ok(Profile {
        name: required(name, check_name)?,
        uid: uid_of(spec.user.get_ref()),
        token_sha256: optional(&spec.token_sha256, check_token)?,
        hosts: each(&spec.hosts, |text| check_granted(policy, text))?
            .into_iter()
            .collect(),
        only_reads: spec.only_reads,
        templates: spec.templates,
        disabled: spec.disabled,
        rate: optional(&spec.rate, parse_rate)?,
        max_waiting: spec.max_waiting.unwrap_or(MAX_WAITING),
        local_folders: match &spec.local_folders {
            Some(folders) => each(folders, check_folder)?,
            None => vec![".".into()],
        },
        max_upload: optional(&spec.max_upload, parse_upload)?.unwrap_or(MAX_UPLOAD),
    })
}

fn required<T>(value: &Text, check: impl Fn(&str) -> Result<T, String>) -> Result<T, Problem> {
    Problem::check(value, |text| check(text))
}

fn optional<T>(
    value: &Option<Text>,
    check: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Problem> {
    value
        .as_ref()
        .map(|value| required(value, check))
        .transpose()
}

fn each<T>(values: &[Text], check: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, Problem> {
    values.iter().map(|value| required(value, &check)).collect()
}

fn role_named(policy: &Policy, name: &str) -> Result<Arc<Role>, String> {
    match policy.roles.get(name) {
        Some(role) => Ok(role.clone()),
        None => Err(format!(
            "there is no role `{name}`: write roles/{name}.toml, or correct the name"
        )),
    }
}

fn check_jump(policy: &Policy, name: &str) -> Result<(), String> {
    let mut name = name.to_lowercase();
    for _ in 0..MAX_HOPS {
        let Some(host) = policy.hosts.get(&name) else {
            break;
        };
        let Some(next) = &host.jump else {
            return Ok(());
        };
        name.clone_from(next);
    }
    Err(format!(
        "`jump` must name another host, with no cycle and at most {MAX_HOPS} hops"
    ))
}

fn check_address(address: &str) -> Result<String, String> {
    let is_name = !address.is_empty() && address.chars().all(is_of_a_name);
    if is_name || address.parse::<Ipv6Addr>().is_ok() {
        return Ok(address.to_ascii_lowercase());
    }
    Err(format!(
        "`{address}` is not a host name or an IP address: `user` and `port` have keys of their own"
    ))
}

fn check_user(user: &str) -> Result<String, String> {
    if user.is_empty() || user.contains(char::is_control) {
        return Err("write the name of the account on the server".into());
    }
    Ok(user.into())
}

fn check_label(label: &str) -> Result<String, String> {
    if !(1..=128).contains(&label.len()) || visible(label) != label {
        return Err("a label is 1 to 128 bytes of printable text".into());
    }
    Ok(label.into())
}

fn check_token(hash: &str) -> Result<String, String> {
    if hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err("write the token's SHA-256 as 64 hex digits, not the token".into());
    }
    Ok(hash.to_ascii_lowercase())
}

fn check_granted(policy: &Policy, text: &str) -> Result<String, String> {
    let granted = text.to_lowercase();
    if granted == "*" || granted.starts_with("tag:") || policy.hosts.contains_key(&granted) {
        return Ok(granted);
    }
    Err(format!(
        r#"there is no host `{text}`: write a host's name, "tag:NAME" or "*""#
    ))
}

fn check_folder(folder: &str) -> Result<String, String> {
    if folder == "." || folder == "~" || folder.starts_with('/') || folder.starts_with("~/") {
        return Ok(folder.into());
    }
    let advice =
        r#"write a full path, one that starts with ~/, or "." for the agent's working folder"#;
    Err(advice.into())
}

fn parse_upload(text: &str) -> Result<u64, String> {
    let size = parse_size(text)?;
    if size > MAX_HELD_INPUT {
        return Err("an upload is held in memory until it is sent, so the most is 2GiB".into());
    }
    Ok(size)
}

fn parse_rate(text: &str) -> Result<Rate, String> {
    if let Some((count, window)) = text.split_once('/')
        && let Ok(count @ 1..=1_000_000) = count.trim().parse()
        && let Ok(window) = parse_duration(window.trim())
    {
        return Ok(Rate { count, window });
    }
    Err(format!(
        r#"`{text}` is not a count in a window: write it like "60/1m""#
    ))
}
