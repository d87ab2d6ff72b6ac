//! One allowed command, compiled from its table in a role or a pack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::options::Options;
use super::param::{Param, PathUse};
use super::spec::{Commands, Style, TemplateSpec, Text};
use super::{Class, Credential, Needs, Prints, Problem, Sight, Spared, parse_duration};

/// As the value of one of a template's variables, it stands for the command's temporary folder.
pub const OWN_TEMP: &str = "$TMPDIR";

#[derive(Debug)]
pub struct Template {
    /// `NAME` for a role's own template and `PACK.NAME` for a pack's.
    pub name: String,
    pub about: Option<String>,
    /// The form as written.
    pub run: String,
    pub class: Class,
    pub sudo: bool,
    pub programs: Vec<String>,
    pub(super) items: Vec<Item>,
    /// How many of `items`, from the start, are the fixed words of a subcommand.
    pub(super) subcommands: usize,
    pub(super) options: Options,
    /// The options before the subcommand, where they differ from those after it.
    pub(super) leading: Option<Options>,
    pub(super) style: Style,
    pub(super) requires: Vec<String>,
    /// Options with which it reads only some files of a tree.
    pub(super) selects: Vec<String>,
    pub(super) params: BTreeMap<String, Arc<Param>>,
    /// What the program does with the current folder when it is given no such path.
    pub(super) cwd: Option<PathUse>,
    pub(super) insert: Vec<String>,
    /// In place of `insert` where the program is BusyBox, which knows fewer options.
    pub insert_for_busybox: Option<Vec<String>>,
    pub stdin: bool,
    /// Its input and output are a protocol, spoken while it runs, so neither can be masked, searched or held.
    pub raw: bool,
    pub follow_links: bool,
    pub env: BTreeMap<String, String>,
    pub needs: Needs,
    /// Default `deny` patterns that do not hold for it, because it prints nothing secret from such files.
    pub spared: Spared,
    /// It gets files as they are, and not views of them.
    pub sees_secrets: bool,
    /// It prints no member's content, so an archive need not be searched first.
    pub sees_archives: bool,
    /// Set where it is safe only because its output is hidden.
    pub prints: Option<Prints>,
    /// By the variable that is to hold each.
    pub credentials: BTreeMap<String, Credential>,
    /// Files next to a `read_path` that it reads too. `{}` stands for that path's name.
    pub beside: Vec<String>,
    pub limited: Option<Limited>,
    pub confine: Confine,
    pub timeout: Option<Duration>,
    pub approval: bool,
    pub accepts: Vec<String>,
    pub refuses: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confine {
    #[default]
    Full,
    /// For programs such as `ss -p`, which any Landlock ruleset breaks.
    Seccomp,
    None,
}

/// What a program leaves out, without a word, for an account that lacks the rights.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limited {
    Processes,
    Journal,
}

/// One position after the program's name.
#[derive(Debug)]
pub struct Item {
    /// The placeholder's name. A fixed word has none.
    pub name: Option<String>,
    /// Fixed text before the placeholder, such as `--since=`.
    pub prefix: String,
    pub param: Arc<Param>,
    pub optional: bool,
    pub repeats: bool,
    /// Options that take this operand's place, as grep's `-e` does for its pattern.
    pub replaced_by: Vec<String>,
}

/// Compiles every template of one file. `pack` is the prefix of their names.
pub fn compile_all(commands: &Commands, pack: Option<&str>) -> Result<Vec<Arc<Template>>, Problem> {
    let compile = |name: &Text| {
        let valid = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if name.get_ref().is_empty()
            || name.get_ref().len() > 48
            || !name.get_ref().chars().all(valid)
        {
            return Err(Problem::at(
                name,
                "a command's name is up to 48 letters, digits, - and _: rename it",
            ));
        }
        let full_name = pack.map_or_else(|| name.to_string(), |pack| format!("{pack}.{name}"));
        Template::compile(full_name, &lineage(commands, &commands[name])?).map(Arc::new)
    };
    commands.keys().map(compile).collect()
}

/// A template's table, then each table that it is `like`.
fn lineage<'a>(
    commands: &'a Commands,
    spec: &'a TemplateSpec,
) -> Result<Vec<&'a TemplateSpec>, Problem> {
    let mut specs = vec![spec];
    while let Some(like) = &specs[specs.len() - 1].like {
        let parent = commands.get(like).filter(|_| specs.len() <= 8);
        specs.push(parent.ok_or_else(|| {
            Problem::at(
                like,
                "`like` must name another command in this file, with no cycle",
            )
        })?);
    }
    Ok(specs)
}

impl Template {
    fn compile(name: String, specs: &[&TemplateSpec]) -> Result<Template, Problem> {
        let own = specs[0];
        let inherited = || specs.iter().rev();
        let mut params = Params::declare(specs)?;
        let words = Problem::check(&own.run, |run| {
            shell_words::split(run).map_err(|error| format!("{error}: add it"))
        })?;
        let sudo = words.first().is_some_and(|word| word == "sudo");
        let (programs, mut items) = Problem::check(&own.run, |_| {
            parse_run(&words[usize::from(sudo)..], &mut params)
        })?;
        let options = params.options(inherited().flat_map(|spec| &spec.options))?;
        let leading = specs
            .iter()
            .find_map(|spec| spec.leading.as_ref())
            .map(|list| params.options(list))
            .transpose()?;
        let listed = |names: &String| {
            let names: Vec<_> = names.split_whitespace().map(String::from).collect();
            match names.iter().find(|name| options.get(name).is_none()) {
                Some(name) => Err(format!(
                    "`{name}` is not one of this command's options: add it to `options`"
                )),
                None => Ok(names),
            }
        };
        for (operand, names) in inherited().flat_map(|spec| &spec.replaces) {
            let item = items
                .iter_mut()
                .find(|item| item.name.as_ref() == Some(operand));
            let item = item.ok_or_else(|| {
                Problem::at(
                    names,
                    format!("`run` has no {{{operand}}}: correct the name"),
                )
            })?;
            item.replaced_by = Problem::check(names, listed)?;
        }
        let mut needs = Needs::default();
        for need in inherited().flat_map(|spec| &spec.needs) {
            Problem::check(need, |need| needs.add(need))?;
            if let Some(path) = need.get_ref().strip_prefix("write:") {
                Problem::check(need, |_| super::roots::check_write_root(path))?;
            }
        }
        if let Some(prefix) = specs.iter().find_map(|spec| spec.cache.as_ref()) {
            if !name.contains('.') {
                return Err(Problem::at(
                    prefix,
                    "only a pack has `cache`: use class = \"write\" and a `write:` need",
                ));
            }
            needs.cache = Some(prefix.to_string());
        }
        // A read changes nothing, so what needs to is a write, whatever it calls itself.
        let class = if needs.changes_things() {
            own.class.max(Class::Write)
        } else {
            own.class
        };

        let cwd = |name: &String| {
            Param::named(name)
                .and_then(|param| param.path_use())
                .ok_or("use a path type, such as \"look_path\"".into())
        };
        let raw = specs.iter().find_map(|spec| spec.raw).unwrap_or_default();
        let sees = specs
            .iter()
            .find_map(|spec| spec.sees.clone())
            .unwrap_or_default();
        let selects = specs.iter().find_map(|spec| spec.selects.as_ref());

        let mut credentials = BTreeMap::new();
        for (variable, credential) in inherited().flat_map(|spec| &spec.credentials) {
            let file = Problem::check(credential, |credential| {
                super::roots::check_root(&credential.file)
            })?;
            credentials.insert(
                variable.clone(),
                Credential {
                    file,
                    ..credential.get_ref().clone()
                },
            );
        }

        let mut template = Template {
            name,
            about: own.about.clone(),
            run: own.run.to_string(),
            class,
            sudo,
            programs,
            subcommands: items.iter().take_while(|item| item.is_subcommand()).count(),
            items,
            requires: own
                .requires
                .as_ref()
                .map(|names| Problem::check(names, listed))
                .transpose()?
                .unwrap_or_default(),
            selects: selects
                .map(|names| Problem::check(names, listed))
                .transpose()?
                .unwrap_or_default(),
            options,
            leading,
            style: specs.iter().find_map(|spec| spec.style).unwrap_or_default(),
            params: params.used(own)?,
            cwd: specs
                .iter()
                .find_map(|spec| spec.cwd.as_ref())
                .map(|name| Problem::check(name, cwd))
                .transpose()?,
            insert: specs
                .iter()
                .find_map(|spec| spec.insert.clone())
                .unwrap_or_default(),
            insert_for_busybox: specs
                .iter()
                .find_map(|spec| spec.insert_for_busybox.clone()),
            stdin: raw || specs.iter().find_map(|spec| spec.stdin).unwrap_or_default(),
            raw,
            follow_links: specs
                .iter()
                .find_map(|spec| spec.follow_links)
                .unwrap_or_default(),
            env: inherited().flat_map(|spec| spec.env.clone()).collect(),
            needs,
            sees_secrets: specs
                .iter()
                .find_map(|spec| spec.sees_secrets)
                .unwrap_or(!sees.is_empty()),
            sees_archives: specs
                .iter()
                .find_map(|spec| spec.sees_archives)
                .unwrap_or_default(),
            spared: Spared {
                patterns: sees,
                env_files: false,
            },
            prints: specs.iter().find_map(|spec| spec.prints),
            credentials,
            beside: specs
                .iter()
                .find_map(|spec| spec.beside.clone())
                .unwrap_or_default(),
            limited: specs.iter().find_map(|spec| spec.limited),
            confine: specs
                .iter()
                .find_map(|spec| spec.confine)
                .unwrap_or_default(),
            timeout: (specs.iter().find_map(|spec| spec.timeout.as_ref()))
                .map(|timeout| Problem::check(timeout, |text| parse_duration(text)))
                .transpose()?,
            approval: specs
                .iter()
                .find_map(|spec| spec.approval)
                .unwrap_or_default(),
            accepts: own.accepts.clone(),
            refuses: own.refuses.clone(),
        };
        template.spared.env_files = template.sight() == Sight::Views;

        Problem::check(&own.run, |_| {
            template.check_consistent().map_err(String::from)
        })?;
        Ok(template)
    }

    fn check_consistent(&self) -> Result<(), &'static str> {
        let has = |wanted: fn(&Param) -> bool| self.params.values().any(|param| wanted(param));
        if self.class == Class::Read && self.confine == Confine::None {
            return Err(
                "a read is always confined: name what it needs in `needs`, or give it a higher class",
            );
        }
        if self.class == Class::Read
            && (has(|param| param.path_use() == Some(PathUse::Write))
                || self.cwd == Some(PathUse::Write))
        {
            return Err("a read cannot take a write_path: set class = \"write\"");
        }
        let open = has(|param| {
            (param.is_open() || matches!(param, Param::Command))
                && param.path_use() != Some(PathUse::Look)
        });
        if self.confine == Confine::Seccomp
            && (open || self.cwd.is_some() || self.stdin || self.needs.starts_programs())
        {
            return Err(
                "with confine = \"seccomp\" any file is readable, so it cannot take paths to read, text, input or \
                 programs: use word, int, one_of or pattern",
            );
        }
        if !self.credentials.is_empty() && (self.takes_script() || self.raw) {
            return Err(
                "a script or a raw stream could give a credential away: take fixed words, or leave it out",
            );
        }
        if self.parses_options() && self.items.iter().any(|item| item.names_option()) {
            return Err(
                "a command with `options` cannot also have one in `run`: list it in `options` and `requires`",
            );
        }
        Ok(())
    }

    /// Without a list of options, a template matches word for word.
    pub(super) fn parses_options(&self) -> bool {
        !self.options.entries.is_empty() || self.leading.is_some()
    }

    pub fn is_raw_writer(&self) -> bool {
        self.raw && self.class > Class::Read
    }

    pub fn is_of_pack(&self) -> bool {
        self.name.contains('.')
    }

    /// Whether it runs code that the caller wrote, so that only a sandbox makes it safe.
    pub fn takes_script(&self) -> bool {
        self.params
            .values()
            .any(|param| matches!(**param, Param::Script))
    }
}

impl Item {
    fn is_subcommand(&self) -> bool {
        self.name.is_none() && !self.optional && !self.repeats && !self.names_option()
    }

    fn names_option(&self) -> bool {
        self.prefix.starts_with('-')
            || (self.name.is_none() && self.choices().iter().any(|word| word.starts_with('-')))
    }

    pub fn choices(&self) -> &[String] {
        if let Param::OneOf(choices) = &*self.param {
            choices
        } else {
            &[]
        }
    }
}

/// The name inside `{name}`.
pub(super) fn placeholder(word: &str) -> Option<&str> {
    let name = word.strip_prefix('{')?.strip_suffix('}')?;
    (!name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)))
    .then_some(name)
}

fn parse_run(words: &[String], params: &mut Params) -> Result<(Vec<String>, Vec<Item>), String> {
    let (program, rest) = words
        .split_first()
        .ok_or("there is no program here: write the command, such as \"uptime\"")?;
    let programs: Vec<_> = program.split('|').map(String::from).collect();
    let is_program = |name: &String| {
        !name.is_empty()
            && !name.starts_with('-')
            && !name.contains(['{', '[', '='])
            && (!name.contains('/') || (name.starts_with('/') && !name.contains("..")))
    };
    if !programs.iter().all(is_program)
        || programs
            .iter()
            .any(|name| ["cd", "sudo", "timeout"].contains(&name.as_str()))
    {
        return Err(format!(
            "`{program}` cannot be a template's program: start with a program's name or full path"
        ));
    }
    Ok((
        programs,
        rest.iter()
            .map(|word| parse_item(word, params))
            .collect::<Result<_, _>>()?,
    ))
}

fn parse_item(word: &str, params: &mut Params) -> Result<Item, String> {
    if ["|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1"].contains(&word) {
        return Err(format!(
            "a template is one command, so it cannot hold `{word}`: write a template for each command"
        ));
    }
    let inside = word
        .strip_prefix('[')
        .and_then(|word| word.strip_suffix(']'));
    let (optional, word) = (inside.is_some(), inside.unwrap_or(word));
    let (repeats, word) = word
        .strip_suffix("...")
        .filter(|word| word.ends_with('}'))
        .map_or((false, word), |word| (true, word));
    let (prefix, last) = word.split_at(word.rfind("={").map_or(0, |at| at + 1));
    let mut item = |name: Option<&str>, prefix: &str, fixed: Vec<String>| {
        let param = name.map_or_else(|| Arc::new(Param::OneOf(fixed)), |name| params.get(name));
        Item {
            name: name.map(String::from),
            prefix: prefix.into(),
            param,
            optional,
            repeats,
            replaced_by: Vec::new(),
        }
    };
    if let Some(name) = placeholder(last) {
        return Ok(item(Some(name), prefix, Vec::new()));
    }
    let embeds = |(at, _)| {
        word[at..]
            .find('}')
            .is_some_and(|end: usize| placeholder(&word[at..=at + end]).is_some())
    };
    if !word.contains("%{") && !word.contains("${") && word.match_indices('{').any(embeds) {
        return Err(format!(
            "in `{word}` a placeholder is only part of an argument: write {{name}} or --option={{name}}"
        ));
    }
    let is_list = word.split('|').all(|name| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "-_".contains(c))
    });
    Ok(item(
        None,
        "",
        if is_list {
            word.split('|').map(String::from).collect()
        } else {
            vec![word.into()]
        },
    ))
}

/// The placeholders of one template: those declared, and those that it turns out to use.
struct Params {
    known: BTreeMap<String, Arc<Param>>,
    used: BTreeSet<String>,
}

impl Params {
    fn declare(specs: &[&TemplateSpec]) -> Result<Params, Problem> {
        let declared = specs.iter().rev().flat_map(|spec| &spec.params);
        let known = declared.map(|(name, value)| {
            Ok((
                name.clone(),
                Arc::new(Problem::check(value, Param::from_toml)?),
            ))
        });
        Ok(Params {
            known: known.collect::<Result<_, _>>()?,
            used: BTreeSet::new(),
        })
    }

    /// A placeholder that is not declared has the type that it is named after, or else is a word.
    fn get(&mut self, name: &str) -> Arc<Param> {
        self.used.insert(name.into());
        self.known
            .entry(name.into())
            .or_insert_with(|| Arc::new(Param::named(name).unwrap_or(Param::Word)))
            .clone()
    }

    fn options<'a>(
        &mut self,
        entries: impl IntoIterator<Item = &'a Text>,
    ) -> Result<Options, Problem> {
        let mut options = Options::default();
        for entry in entries {
            Problem::check(entry, |entry| options.add(entry, |name| self.get(name)))?;
        }
        Ok(options)
    }

    /// A declared but unused placeholder is a typo that would leave the real one a mere word.
    fn used(mut self, own: &TemplateSpec) -> Result<BTreeMap<String, Arc<Param>>, Problem> {
        if let Some((name, value)) = own
            .params
            .iter()
            .find(|(name, _)| !self.used.contains(*name))
        {
            return Err(Problem::at(
                value,
                format!(
                    "no {{{name}}} stands in `run` or `options`: correct the name, or remove it"
                ),
            ));
        }
        self.known.retain(|name, _| self.used.contains(name));
        Ok(self.known)
    }
}
