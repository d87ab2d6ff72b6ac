//! A role: everything that one account on a server may be asked to do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::added_needs::AddedNeeds;
use super::compile::{Origin, compile_all};
use super::lists::{Lists, check_url};
use super::needs::Needs;
use super::packs::{self, Pack};
use super::params::Param;
use super::source::{Diagnostic, Problem, Source};
use super::spec::{RoleSpec, Text};
use super::template::Template;
use super::units::{parse_duration, parse_size};
use crate::core::policy::Deny;
use crate::core::policy::paths::roots::{CONTROLLING, check_root, check_write_root};
use crate::core::policy::programs::bare_name;

const DEFAULT_LIMITS: Limits = Limits {
    timeout: Duration::from_secs(60),
    output: 64 << 20,
    memory: 1 << 30,
    temp: 1 << 30,
    processes: 128,
};

#[derive(Debug)]
pub struct Role {
    pub name: String,
    text: String,
    pub(crate) packs: Vec<&'static Pack>,
    pub(crate) own: Vec<Arc<Template>>,
    own_by_program: HashMap<String, Vec<Arc<Template>>>,
    added_needs: AddedNeeds,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub deny: Deny,
    pub(crate) lists: Lists,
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
    /// Any error refuses the whole file, so no role is ever in force in part.
    pub fn parse(name: &str, source: Source) -> Result<Role, Diagnostic> {
        let spec = source.parse()?;
        Role::compile(name, source.text(), spec).map_err(|problem| source.explain(problem))
    }

    fn compile(name: &str, text: &str, spec: RoleSpec) -> Result<Role, Problem> {
        let packs = compile_packs(&spec)?;
        let own = compile_own(&spec)?;
        let deny = compile_deny(&spec, &own)?;
        let added_needs = AddedNeeds::compile(&spec.needs, &packs)?;

        let read = check_each(&spec.read, check_root)?;
        let write = check_each(&spec.write, check_write_root)?;
        let urls = check_each(&spec.urls, check_url)?;
        let limits = compile_limits(&spec)?;

        Ok(Role {
            name: name.into(),
            text: text.into(),
            packs,
            own_by_program: by_program(&own),
            own,
            added_needs,
            read,
            write,
            deny,
            lists: Lists {
                urls,
                services: spec.services,
            },
            limits,
            sudo_reads: spec.sudo_reads,
            allow_without_landlock: spec.allow_without_landlock,
            allow_unsigned_writes: spec.allow_unsigned_writes,
        })
    }

    /// A hash of what the role means, packs included. Comments, layout and line endings do not
    /// change it.
    pub fn digest(&self) -> String {
        let table: toml::Table = toml::from_str(&self.text).unwrap_or_default();

        let mut hash = Sha256::new_with_prefix(serde_json::to_vec(&table).unwrap_or_default());
        for pack in &self.packs {
            hash.update(pack.text);
        }
        data_encoding::HEXLOWER.encode(&hash.finalize()[..12])
    }

    /// The templates for a program's bare name: the role's own first.
    pub(crate) fn templates_for<'a>(
        &'a self,
        program: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Template>> {
        let own = match self.own_by_program.get(program) {
            Some(templates) => &templates[..],
            None => &[],
        };
        let packs = self.packs.iter();
        let of_packs = packs.flat_map(|pack| pack.templates_for(program));
        own.iter().chain(of_packs)
    }

    /// Every template. This parses all of the role's packs.
    pub fn templates(&self) -> impl Iterator<Item = &Arc<Template>> {
        let packs = self.packs.iter();
        let of_packs = packs.flat_map(|pack| &pack.contents().templates);
        self.own.iter().chain(of_packs)
    }

    /// A template's own needs, with those that this role adds.
    pub(crate) fn needs_of(&self, template: &Template) -> Needs {
        self.added_needs.with(template)
    }

    pub(crate) fn has_pack(&self, name: &str) -> bool {
        self.packs.iter().any(|pack| pack.name == name)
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
        let needed = self.own.iter().flat_map(|template| &template.needs.write);
        self.write.iter().chain(needed)
    }

    /// The paths that nothing in [`writable`](Self::writable) may overlap.
    pub fn controlling_paths() -> impl Iterator<Item = &'static str> {
        CONTROLLING.iter().copied()
    }
}

/// Each once and in order of name, so that how they are listed does not decide a match.
fn compile_packs(spec: &RoleSpec) -> Result<Vec<&'static Pack>, Problem> {
    let mut packs = check_each(&spec.packs, packs::named)?.concat();
    packs.sort_by_key(|pack| pack.name);
    packs.dedup_by_key(|pack| pack.name);
    Ok(packs)
}

fn compile_own(spec: &RoleSpec) -> Result<Vec<Arc<Template>>, Problem> {
    // A pack's patterns are checked by its tests. A role's are checked here.
    for command in spec.commands.values() {
        for value in command.params.values() {
            Problem::check(value, |value| Param::from_toml(value)?.validate())?;
        }
    }
    compile_all(&spec.commands, Origin::Role)
}

fn compile_deny(spec: &RoleSpec, own: &[Arc<Template>]) -> Result<Deny, Problem> {
    let patterns = check_each(&spec.deny, Deny::check_pattern)?;
    let exceptions = check_each(&spec.deny_except, Deny::check_pattern)?;
    let mut deny = Deny::new(patterns, exceptions);

    // A file that is nothing but a credential has no name in it to be hidden by.
    for template in own {
        for credential in template.credentials.values() {
            if credential.key.is_none() {
                deny.add(credential.file.trim_start_matches("~/"));
            }
        }
    }
    Ok(deny)
}

fn compile_limits(spec: &RoleSpec) -> Result<Limits, Problem> {
    let mut limits = DEFAULT_LIMITS;
    if let Some(time) = &spec.timeout {
        limits.timeout = Problem::check(time, |text| parse_duration(text))?;
    }
    if let Some(size) = &spec.max_output {
        limits.output = Problem::check(size, |text| parse_size(text))?;
    }
    if let Some(size) = &spec.max_memory {
        limits.memory = Problem::check(size, |text| parse_size(text))?;
    }
    if let Some(size) = &spec.max_temp {
        limits.temp = Problem::check(size, |text| parse_size(text))?;
    }
    if let Some(count) = spec.max_processes {
        limits.processes = count.get();
    }
    Ok(limits)
}

fn by_program(templates: &[Arc<Template>]) -> HashMap<String, Vec<Arc<Template>>> {
    let mut index: HashMap<_, Vec<_>> = HashMap::new();
    for template in templates {
        for program in &template.programs {
            let name = bare_name(program).to_string();
            index.entry(name).or_default().push(template.clone());
        }
    }
    index
}

fn check_each<T>(list: &[Text], check: fn(&str) -> Result<T, String>) -> Result<Vec<T>, Problem> {
    list.iter()
        .map(|entry| Problem::check(entry, |text| check(text)))
        .collect()
}
