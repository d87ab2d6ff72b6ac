//! Writing a host's settings into `corvid.toml`, and what it is allowed into a role.

use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::document;
use crate::core::policy::Class;
use crate::core::wire::operator::{Credential, HostSettings};

/// What a new host gets unless another is named.
pub const DEFAULT_ROLE: &str = "inspect";

pub fn add_host(
    config: &mut DocumentMut,
    name: &str,
    settings: &HostSettings,
) -> Result<(), String> {
    let hosts = document::section(config, "hosts")?;
    if hosts.insert(name, Item::Table(Table::new())).is_some() {
        return Err(format!(
            "corvid.toml already has a host {name} that is not applied: run `corvid-admin apply`, \
             or remove it there"
        ));
    }

    set_host(config, name, settings);
    Ok(())
}

pub fn set_host(config: &mut DocumentMut, name: &str, settings: &HostSettings) {
    // An edit that waits in the file may have removed the host, or a profile.
    let Some(host) = document::member(config, "hosts", name) else {
        return;
    };
    set_keys(host, settings);

    for agent in &settings.grant_to {
        if let Some(agent) = document::member(config, "agents", agent) {
            document::add_to_list(agent, "hosts", name);
        }
    }
    for agent in &settings.withdraw_from {
        if let Some(agent) = document::member(config, "agents", agent) {
            document::remove_from_list(agent, "hosts", name);
        }
    }
}

/// In the order in which a new host's keys are to stand.
fn set_keys(host: &mut dyn TableLike, settings: &HostSettings) {
    if let Some(address) = &settings.address {
        document::set(host, "address", address);
    }
    if let Some(port) = settings.port {
        document::set(host, "port", i64::from(port));
    }
    if let Some(user) = &settings.user {
        document::set(host, "user", user);
    }
    if let Some(host_key) = &settings.host_key {
        document::set(host, "host_key", host_key);
    }
    if let Some(role) = &settings.role {
        document::set(host, "role", role);
    }
    if let Some(label) = &settings.label {
        set_unless_empty(host, "label", label);
    }
    if let Some(safety) = settings.safety {
        document::set(host, "safety", safety.to_string());
    }
    if let Some(tags) = &settings.tags {
        document::set_list(host, "tags", tags);
    }
    if let Some(disabled) = settings.disabled {
        document::set(host, "disabled", disabled);
    }
    if let Some(plain) = settings.plain {
        document::set(host, "plain", plain);
    }
    if let Some(jump) = &settings.jump {
        set_unless_empty(host, "jump", jump);
    }

    match &settings.credential {
        Some(Credential::Named(shared)) => document::set(host, "credential", shared),
        Some(Credential::Keep) | None => {}
        Some(_) => document::unset(host, "credential"),
    }
}

fn set_unless_empty(host: &mut dyn TableLike, key: &str, value: &str) {
    if value.is_empty() {
        document::unset(host, key);
    } else {
        document::set(host, key, value);
    }
}

pub fn extend_role(role: &mut DocumentMut, settings: &HostSettings) -> Result<(), String> {
    for root in &settings.read {
        document::add_to_list(role.as_table_mut(), "read", root);
    }
    for root in &settings.write {
        document::add_to_list(role.as_table_mut(), "write", root);
    }

    for (run, class) in &settings.allow {
        let class = if run.starts_with("sudo ") {
            Class::Admin
        } else {
            *class
        };
        add_command(
            role,
            Table::from_iter([("run", run.clone()), ("class", class.to_string())]),
        )?;
    }
    Ok(())
}

/// It is named after its program.
pub fn add_command(role: &mut DocumentMut, template: Table) -> Result<(), String> {
    let run = template
        .get("run")
        .and_then(Item::as_str)
        .unwrap_or_default();
    let program = run.split_whitespace().find(|&word| word != "sudo");
    let file_name = program
        .and_then(|program| program.rsplit('/').next())
        .unwrap_or("command");
    let stem = file_name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");

    let commands = document::section(role, "commands")?;
    let name = free_name(&stem, |name| commands.contains_key(name));
    commands.insert(&name, Item::Table(template));
    Ok(())
}

/// `stem`, or else `stem-2`, `stem-3` and so on.
pub fn free_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = stem.to_string();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}
