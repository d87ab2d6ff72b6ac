//! The `[commands.NAME]` tables of a role or a pack, compiled to templates.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::items::{Item, Shape};
use super::needs::Needs;
use super::options::Options;
use super::params::Param;
use super::placeholders::{Placeholders, is_name};
use super::sight::{Credential, Sight};
use super::source::Problem;
use super::spec::{Commands, TemplateSpec, Text};
use super::template::Template;
use super::units::parse_duration;
use crate::core::policy::paths::roots::{check_root, check_write_root};
use crate::core::policy::{Class, PathUse, Spared};

const MAX_NAME: usize = 48;
/// How many tables a template may be `like`, in a chain. It also ends a cycle.
const MAX_ANCESTORS: usize = 8;

/// Who wrote a file. A role may be an agent's proposal.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Role,
    Pack(&'static str),
}

/// A template's own table, then each table that it is `like`.
struct Lineage<'a>(Vec<&'a TemplateSpec>);

pub fn compile_all(commands: &Commands, origin: Origin) -> Result<Vec<Arc<Template>>, Problem> {
    let mut templates = Vec::new();
    for (name, spec) in commands {
        let name = full_name(name, origin)?;
        let lineage = Lineage::of(spec, commands)?;
        templates.push(Arc::new(compile(name, &lineage, origin)?));
    }
    Ok(templates)
}

/// A name has no dot, so a role's template cannot pass for a pack's.
fn full_name(name: &Text, origin: Origin) -> Result<String, Problem> {
    let own = name.get_ref();
    if !is_name(own) || own.len() > MAX_NAME {
        let message = "a command's name is up to 48 letters, digits, - and _: rename it";
        return Err(Problem::at(name, message));
    }

    match origin {
        Origin::Role => Ok(own.clone()),
        Origin::Pack(pack) => Ok(format!("{pack}.{own}")),
    }
}

fn compile(name: String, lineage: &Lineage, origin: Origin) -> Result<Template, Problem> {
    let own = lineage.own();

    let mut placeholders = lineage.placeholders()?;
    let mut shape = Problem::check(&own.run, |run| Shape::parse(run, &mut placeholders))?;
    let options = lineage.options(&mut placeholders)?;
    let leading = lineage.leading_options(&mut placeholders)?;
    lineage.mark_replaced(&mut shape.items, &options)?;

    let needs = lineage.needs(origin)?;
    let credentials = lineage.credentials()?;
    let requires = listed_options(own.requires.as_ref(), &options)?;
    let selects = listed_options(lineage.nearest(|spec| &spec.selects), &options)?;

    // A read changes nothing, so what needs to is a write, whatever it calls itself.
    let mut class = own.class;
    if needs.changes_things() {
        class = class.max(Class::Write);
    }

    let subcommands = shape.items.iter().take_while(|item| item.is_subcommand());
    let raw = lineage.or_default(|spec| &spec.raw);
    let lifted_patterns = lineage.or_default(|spec| &spec.lifted_deny_patterns);
    let sees_secrets = lineage.nearest(|spec| &spec.sees_secrets).copied();

    let mut template = Template {
        name,
        about: own.about.clone(),
        run: own.run.to_string(),
        class,
        sudo: shape.sudo,
        programs: shape.programs,
        subcommands: subcommands.count(),
        items: shape.items,
        options,
        leading,
        style: lineage.or_default(|spec| &spec.style),
        requires,
        selects,
        params: placeholders.into_used(own)?,
        cwd: lineage.cwd()?,
        insert: lineage.or_default(|spec| &spec.insert),
        insert_for_busybox: lineage.nearest(|spec| &spec.insert_for_busybox).cloned(),
        stdin: raw || lineage.or_default(|spec| &spec.stdin),
        raw,
        follow_links: lineage.or_default(|spec| &spec.follow_links),
        env: lineage.env(),
        needs,
        sees_secrets: sees_secrets.unwrap_or(!lifted_patterns.is_empty()),
        sees_archives: lineage.or_default(|spec| &spec.sees_archives),
        spared: Spared {
            lifted_patterns,
            lifts_env_files: false,
        },
        prints: lineage.nearest(|spec| &spec.prints).copied(),
        credentials,
        beside: lineage.or_default(|spec| &spec.beside),
        limited: lineage.nearest(|spec| &spec.limited).copied(),
        confine: lineage.or_default(|spec| &spec.confine),
        timeout: lineage.timeout()?,
        approval: lineage.or_default(|spec| &spec.approval),
        accepts: own.accepts.clone(),
        refuses: own.refuses.clone(),
    };

    // An env file is opened only to a command that will get a view of it.
    template.spared.lifts_env_files = template.sight() == Sight::Views;

    match template.check_consistent() {
        Ok(()) => Ok(template),
        Err(message) => Err(Problem::at(&own.run, message)),
    }
}

impl<'a> Lineage<'a> {
    fn of(own: &'a TemplateSpec, commands: &'a Commands) -> Result<Self, Problem> {
        let mut specs = vec![own];
        let mut last = own;
        while let Some(like) = &last.like {
            match commands.get(like) {
                Some(parent) if specs.len() <= MAX_ANCESTORS => last = parent,
                _ => {
                    let message = "`like` must name another command in this file, with no cycle";
                    return Err(Problem::at(like, message));
                }
            }
            specs.push(last);
        }
        Ok(Lineage(specs))
    }

    fn own(&self) -> &'a TemplateSpec {
        self.0[0]
    }

    /// For a key that a table sets in place of its ancestors.
    fn nearest<T>(&self, key: fn(&TemplateSpec) -> &Option<T>) -> Option<&'a T> {
        self.0.iter().find_map(|&spec| key(spec).as_ref())
    }

    fn or_default<T: Clone + Default + 'a>(&self, key: fn(&TemplateSpec) -> &Option<T>) -> T {
        self.nearest(key).cloned().unwrap_or_default()
    }

    /// For a key to which each table adds.
    fn oldest_first(&self) -> impl Iterator<Item = &'a TemplateSpec> {
        self.0.iter().rev().copied()
    }

    fn placeholders(&self) -> Result<Placeholders, Problem> {
        let mut placeholders = Placeholders::default();
        for spec in self.oldest_first() {
            placeholders.declare(spec)?;
        }
        Ok(placeholders)
    }

    fn options(&self, placeholders: &mut Placeholders) -> Result<Options, Problem> {
        let entries = self.oldest_first().flat_map(|spec| &spec.options);
        parse_options(entries, placeholders)
    }

    fn leading_options(&self, placeholders: &mut Placeholders) -> Result<Option<Options>, Problem> {
        let Some(entries) = self.nearest(|spec| &spec.leading) else {
            return Ok(None);
        };
        parse_options(entries, placeholders).map(Some)
    }

    fn mark_replaced(&self, items: &mut [Item], options: &Options) -> Result<(), Problem> {
        for (operand, names) in self.oldest_first().flat_map(|spec| &spec.replaces) {
            let named = items
                .iter_mut()
                .find(|item| item.name.as_ref() == Some(operand));
            let Some(item) = named else {
                let message = format!("`run` has no {{{operand}}}: correct the name");
                return Err(Problem::at(names, message));
            };

            item.replaced_by = listed_options(Some(names), options)?;
        }
        Ok(())
    }

    fn needs(&self, origin: Origin) -> Result<Needs, Problem> {
        let mut needs = Needs::default();
        for need in self.oldest_first().flat_map(|spec| &spec.needs) {
            Problem::check(need, |need| needs.add(need))?;
            if let Some(path) = need.get_ref().strip_prefix("write:") {
                Problem::check(need, |_| check_write_root(path))?;
            }
        }

        // Even a read may write its cache, so no role can give itself one.
        if let Some(prefix) = self.nearest(|spec| &spec.cache) {
            if origin == Origin::Role {
                let message = "only a pack has `cache`: use class = \"write\" and a `write:` need";
                return Err(Problem::at(prefix, message));
            }
            needs.cache = Some(prefix.to_string());
        }
        Ok(needs)
    }

    fn credentials(&self) -> Result<BTreeMap<String, Credential>, Problem> {
        let mut credentials = BTreeMap::new();
        for (variable, written) in self.oldest_first().flat_map(|spec| &spec.credentials) {
            let file = Problem::check(written, |written| check_root(&written.file))?;
            let key = written.get_ref().key.clone();
            credentials.insert(variable.clone(), Credential { file, key });
        }
        Ok(credentials)
    }

    fn cwd(&self) -> Result<Option<PathUse>, Problem> {
        let Some(name) = self.nearest(|spec| &spec.cwd) else {
            return Ok(None);
        };
        match Param::named(name.get_ref()) {
            Some(Param::Path(path_use)) => Ok(Some(path_use)),
            _ => Err(Problem::at(name, "use a path type, such as \"look_path\"")),
        }
    }

    fn env(&self) -> BTreeMap<String, String> {
        let variables = self.oldest_first().flat_map(|spec| spec.env.clone());
        variables.collect()
    }

    fn timeout(&self) -> Result<Option<Duration>, Problem> {
        let Some(timeout) = self.nearest(|spec| &spec.timeout) else {
            return Ok(None);
        };
        Problem::check(timeout, |text| parse_duration(text)).map(Some)
    }
}

fn parse_options<'a>(
    entries: impl IntoIterator<Item = &'a Text>,
    placeholders: &mut Placeholders,
) -> Result<Options, Problem> {
    let mut options = Options::default();
    for entry in entries {
        Problem::check(entry, |entry| options.add(entry, placeholders))?;
    }
    Ok(options)
}

/// The names in a value such as `"-e -f"`, each of which must be one of `options`.
fn listed_options(value: Option<&Text>, options: &Options) -> Result<Vec<String>, Problem> {
    let Some(value) = value else {
        return Ok(Vec::new());
    };

    let mut names = Vec::new();
    for name in value.get_ref().split_whitespace() {
        if !options.has(name) {
            let message =
                format!("`{name}` is not one of this command's options: add it to `options`");
            return Err(Problem::at(value, message));
        }
        names.push(name.into());
    }
    Ok(names)
}
