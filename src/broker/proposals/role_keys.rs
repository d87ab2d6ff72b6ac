//! The keys of a role that a proposal may carry, beside its roots and a template.
//!
//! `allow_without_landlock` and `allow_unsigned_writes` are not among them. They lift a guard from
//! every command, so only an operator's own edit sets them.

use toml_edit::DocumentMut;

use crate::broker::config::document::{add_to_list, section, set};

/// A key, as `--set` names it.
pub enum RoleKey<'a> {
    /// Several, joined by commas.
    Packs,
    /// The value is added to a list.
    List(&'a str),
    Text(&'a str),
    MaxProcesses,
    SudoReads,
    /// `needs.NAME`, for a pack or one of its templates.
    Needs(&'a str),
}

impl RoleKey<'_> {
    pub fn named(key: &str) -> Option<RoleKey<'_>> {
        match key {
            "packs" => Some(RoleKey::Packs),
            "deny" | "deny_except" | "urls" | "services" => Some(RoleKey::List(key)),
            "timeout" | "max_output" | "max_memory" | "max_temp" => Some(RoleKey::Text(key)),
            "max_processes" => Some(RoleKey::MaxProcesses),
            "sudo_reads" => Some(RoleKey::SudoReads),
            _ => key.strip_prefix("needs.").map(RoleKey::Needs),
        }
    }

    /// `value` goes in as one TOML value, so it cannot add a key or a comment.
    pub fn write(&self, role: &mut DocumentMut, value: &str) -> Result<(), String> {
        let wrong = |key: &str| format!("`{value}` is not a value of {key}");

        match *self {
            RoleKey::Packs => {
                for pack in value.split(',') {
                    add_to_list(role.as_table_mut(), "packs", pack);
                }
            }
            RoleKey::List(key) => add_to_list(role.as_table_mut(), key, value),
            RoleKey::Text(key) => set(role.as_table_mut(), key, value),
            RoleKey::MaxProcesses => {
                let count: i64 = value.parse().map_err(|_| wrong("max_processes"))?;
                set(role.as_table_mut(), "max_processes", count);
            }
            RoleKey::SudoReads => {
                let is_on: bool = value.parse().map_err(|_| wrong("sudo_reads"))?;
                set(role.as_table_mut(), "sudo_reads", is_on);
            }
            RoleKey::Needs(name) => add_to_list(section(role, "needs")?, name, value),
        }
        Ok(())
    }

    /// What it would let an agent do, where the key's name does not say.
    pub fn meaning(&self, value: &str) -> Option<String> {
        match *self {
            RoleKey::List("deny_except") => Some(format!(
                "agents may then read what matches `{value}`, though it is named like a key or \
                 credentials"
            )),
            RoleKey::SudoReads if value == "true" => {
                Some("each read template may then run as root too, in the class admin".into())
            }
            RoleKey::Needs(name) => Some(format!(
                "the commands of `{name}` may then use `{value}`, inside the roots or not"
            )),
            _ => None,
        }
    }
}
