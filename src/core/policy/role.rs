//! A role: everything that one account on a server may be asked to do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::added_needs::AddedNeeds;
use super::packs::{self, Pack};
use super::param::Param;
use super::roots::{CONTROLLING, check_root, check_write_root};
use super::spec::{RoleSpec, Text};
use super::{Deny, Diagnostic, Problem, Source, Template, parse_duration, parse_size, template};

#[derive(Debug)]
pub struct Role {
    pub name: String,
    text: String,
    pub(super) packs: Vec<&'static Pack>,
    pub(super) own: Vec<Arc<Template>>,
    own_by_program: HashMap<String, Vec<Arc<Template>>>,
    pub(super) added_needs: AddedNeeds,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub deny: Deny,
    pub(super) urls: Vec<String>,
    pub(super) services: Vec<String>,
    pub limits: Limits,
    pub sudo_reads: bool,
    pub allow_without_landlock: bool,
    pub allow_unsigned_writes: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// For a whole line.
    pub timeout: Duration,
    pub output: u64,
    /// For each command, with all that it starts.
    pub memory: u64,
    pub temp: u64,
    pub processes: u32,
}

impl Role {
    pub fn parse(name: &str, source: Source) -> Result<Role, Diagnostic> {
        Role::compile(name, source.text(), source.parse()?)
            .map_err(|problem| source.explain(problem))
    }

    fn compile(name: &str, text: &str, spec: RoleSpec) -> Result<Role, Problem> {
        fn each<T>(
            list: &[Text],
            check: impl Fn(&str) -> Result<T, String>,
        ) -> Result<Vec<T>, Problem> {
            list.iter()
                .map(|entry| Problem::check(entry, |text| check(text)))
                .collect()
        }
        fn or<T>(
            value: &Option<Text>,
            check: impl Fn(&str) -> Result<T, String>,
            default: T,
        ) -> Result<T, Problem> {
            Ok(each(value.as_slice(), check)?.pop().unwrap_or(default))
        }
        let mut packs = each(&spec.packs, packs::named)?.concat();
        packs.sort_by_key(|pack| pack.name);
        packs.dedup_by_key(|pack| pack.name);
        for value in spec
            .commands
            .values()
            .flat_map(|command| command.params.values())
        {
            Problem::check(value, |value| Param::from_toml(value)?.validate())?;
        }
        let own = template::compile_all(&spec.commands, None)?;
        let mut own_by_program: HashMap<_, Vec<_>> = HashMap::new();
        for template in &own {
            for program in &template.programs {
                own_by_program
                    .entry(file_name(program).to_string())
                    .or_default()
                    .push(template.clone());
            }
        }

        let mut deny = Deny::new(
            each(&spec.deny, Deny::check_pattern)?,
            each(&spec.deny_except, Deny::check_pattern)?,
        );
        // A file that is nothing but a credential has no name in it to be hidden by.
        for credential in own
            .iter()
            .flat_map(|template| template.credentials.values())
        {
            if credential.key.is_none() {
                deny.add(credential.file.trim_start_matches("~/"));
            }
        }

        Ok(Role {
            name: name.into(),
            text: text.into(),
            added_needs: AddedNeeds::compile(&spec.needs, &packs)?,
            packs,
            own,
            own_by_program,
            read: each(&spec.read, check_root)?,
            write: each(&spec.write, check_write_root)?,
            deny,
            urls: each(&spec.urls, check_url)?,
            services: spec.services,
            limits: Limits {
                timeout: or(&spec.timeout, parse_duration, Duration::from_secs(60))?,
                output: or(&spec.max_output, parse_size, 64 << 20)?,
                memory: or(&spec.max_memory, parse_size, 1 << 30)?,
                temp: or(&spec.max_temp, parse_size, 1 << 30)?,
                processes: spec.max_processes.map_or(128, u32::from),
            },
            sudo_reads: spec.sudo_reads,
            allow_without_landlock: spec.allow_without_landlock,
            allow_unsigned_writes: spec.allow_unsigned_writes,
        })
    }

    /// A role with only this one's `urls` and `services`, for trying what a further entry would allow.
    pub(super) fn with_lists_of(role: &Role) -> Option<Role> {
        let empty = Role::compile("", "", RoleSpec::default()).ok()?;
        Some(Role {
            urls: role.urls.clone(),
            services: role.services.clone(),
            ..empty
        })
    }

    /// A hash of what the role means, packs included. Comments, layout and line endings do not change it.
    pub fn digest(&self) -> String {
        let table: toml::Table = toml::from_str(&self.text).unwrap_or_default();
        let mut hash = Sha256::new_with_prefix(serde_json::to_vec(&table).unwrap_or_default());
        self.packs.iter().for_each(|pack| hash.update(pack.text));
        data_encoding::HEXLOWER.encode(&hash.finalize()[..12])
    }

    /// The templates for a program's bare name: the role's own first.
    pub(super) fn templates_for<'a>(
        &'a self,
        program: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Template>> {
        let of_packs = self
            .packs
            .iter()
            .flat_map(|pack| pack.templates_for(program));
        self.own_by_program
            .get(program)
            .into_iter()
            .flatten()
            .chain(of_packs)
    }

    /// Every template. This parses all of the role's packs.
    pub fn templates(&self) -> impl Iterator<Item = &Arc<Template>> {
        self.own.iter().chain(
            self.packs
                .iter()
                .flat_map(|pack| &pack.contents().templates),
        )
    }

    /// Whether its own text holds a secret, as the value of one of a template's variables.
    pub fn holds_a_secret(&self) -> bool {
        self.own
            .iter()
            .any(|template| template.secret_variables().next().is_some())
    }

    pub fn uses_sudo(&self) -> bool {
        self.sudo_reads || self.templates().any(|template| template.sudo)
    }

    /// Every path that some command of this role may write.
    pub fn writable(&self) -> impl Iterator<Item = &String> {
        self.write
            .iter()
            .chain(self.own.iter().flat_map(|template| &template.needs.write))
    }

    /// The paths that nothing in [`writable`](Self::writable) may overlap.
    pub fn controlling_paths() -> impl Iterator<Item = &'static str> {
        CONTROLLING.split(' ')
    }
}

pub(super) fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn check_url(prefix: &str) -> Result<String, String> {
    let rest = prefix
        .strip_prefix("http://")
        .or_else(|| prefix.strip_prefix("https://"));
    match rest.and_then(|rest| rest.split('/').next()) {
        Some(host) if !host.is_empty() && !host.contains(['@', '*']) => Ok(prefix.into()),
        _ => Err(format!(
            "`{prefix}` is not the start of a URL: write it like \"http://127.0.0.1:8080/health\""
        )),
    }
}
