//! Wording a refusal: the word, the reason and the nearest allowed form.

use super::judge::{best_match, candidates};
use super::matcher::{Miss, match_words};
use super::packs::PACKS;
use super::param::Param;
use super::role::file_name;
use super::{Class, Role, Template};
use crate::core::line::{Refusal, Word, quote};

const PROPOSE: &str =
    "corvid-ssh --list HOST shows what is allowed, and corvid-ssh --propose asks for more";

pub fn denied(path: &str, pattern: &str) -> Refusal {
    let refusal = Refusal::new(
        path,
        format!("the deny pattern `{pattern}` covers it, since such files tend to hold secrets"),
    );
    if super::deny::ENV_FILES.contains(&pattern) {
        return refusal
            .hint("ls -l or stat; through a gate, cat or --read shows it with its values hidden");
    }
    refusal.hint(
        "ls -l or stat, which show it without its content; an operator can name it in deny_except",
    )
}

pub fn not_a_command() -> Refusal {
    Refusal::new(
        super::file::PROGRAM,
        "this is how logs name a file operation, and it is not a command",
    )
    .hint("corvid-ssh --read, --ls, --stat, --get, --put, --write or --edit")
}

/// Says why no template of `role` matches.
pub(super) fn explain(role: &Role, sudo: bool, name: &str, words: &[Word]) -> Refusal {
    let mut refusal =
        nearest_miss(role, sudo, name, words).unwrap_or_else(|| unknown_program(role, name));
    if best_match(role, !sudo, name, words).is_some() {
        let typed: Vec<_> = [quote(name).into()]
            .into_iter()
            .chain(words.iter().map(Word::retyped))
            .collect();
        return match sudo {
            true => Refusal::new("sudo", "this role does not run that command as root")
                .hint(typed.join(" ")),
            false => Refusal::new(name, "this role allows that only as root")
                .hint(format!("sudo {}", typed.join(" "))),
        };
    }

    let program = file_name(name);
    if name == program
        && let Some(remedy) = operators_remedy(role, sudo, program, words)
    {
        refusal.reason += &format!("; the operator can allow it with {remedy}");
    }
    if let Some(url) = words
        .iter()
        .find_map(|word| with_scheme(role, program, &word.text))
    {
        refusal.hint = Some(format!("the URL in full, {url}"));
    }
    if let Some(advice) = advice(role, program, words) {
        refusal.hint = Some(advice.into());
    }
    refusal
}

/// curl takes `localhost/x` for a URL, and the role's `urls` are matched as text.
fn with_scheme(role: &Role, program: &str, word: &str) -> Option<String> {
    let is_bare = word.starts_with("localhost") || word.starts_with("127.");
    (program == "curl" && is_bare && role.templates_for(program).next().is_some())
        .then(|| format!("http://{word}"))
}

/// What the role lacks for a pack to allow these words: the pack, an entry in one of its lists, or both.
fn operators_remedy(role: &Role, sudo: bool, program: &str, words: &[Word]) -> Option<String> {
    for pack in PACKS.iter() {
        for template in pack
            .templates_for(program)
            .filter(|template| sudo || !template.sudo)
        {
            let Some(mut lacks) = entries_lacking(role, template, words) else {
                continue;
            };
            if role.packs.iter().all(|own| own.name != pack.name) {
                lacks.insert(0, format!("the pack `{}`", pack.name));
            }
            if sudo && !template.sudo && !role.sudo_reads {
                lacks.push("sudo_reads = true".into());
            }
            if !lacks.is_empty() && (template.sudo == sudo || template.class == Class::Read) {
                return Some(lacks.join(" and "));
            }
        }
    }
    None
}

/// The entries that `urls` and `services` would need for `template` to match. None if no entries would do.
fn entries_lacking(role: &Role, template: &Template, words: &[Word]) -> Option<Vec<String>> {
    let mut trial = Role::with_lists_of(role)?;
    let mut lacks = Vec::new();

    for _ in 0..=words.len() {
        let (word, param) = match match_words(template, words, &trial) {
            Ok(_) => return Some(lacks),
            Err((_, Miss::Operand(word, Some(item)))) => (word, &*item.param),
            Err(_) => return None,
        };
        match param {
            Param::Url if word.starts_with("http://") || word.starts_with("https://") => {
                let url = word.split(['?', '#']).next().unwrap_or(word);
                lacks.push(format!("{url:?} in `urls`"));
                trial.urls.push(url.into());
            }
            Param::Service if !word.starts_with('-') && !word.contains(['*', '?', '[', '/']) => {
                lacks.push(format!("{word:?} in `services`"));
                trial.services.push(word.into());
            }
            _ => return None,
        }
    }
    None
}

fn nearest_miss(role: &Role, sudo: bool, name: &str, words: &[Word]) -> Option<Refusal> {
    let mut templates: Vec<_> = candidates(role, sudo, name).collect();
    if templates.is_empty() {
        templates.extend(candidates(role, !sudo, name));
    }
    let misses = templates
        .iter()
        .filter_map(|template| Some((template, match_words(template, words, role).err()?)));
    let (template, ((matched, _), miss)) =
        misses.min_by_key(|(_, (progress, _))| std::cmp::Reverse(*progress))?;
    let program = file_name(name);
    let subcommands = || {
        let mut forms: Vec<_> = templates
            .iter()
            .filter_map(|template| subcommand(template))
            .collect();
        forms.dedup();
        (!forms.is_empty()).then(|| format!("{program} {}", forms.join(", ")))
    };
    let form = form_of(template, program);
    Some(match miss {
        // All that the role has of this program is how to ask for its version.
        _ if templates
            .iter()
            .all(|template| template.name.starts_with("system.version"))
            && matched == 0 =>
        {
            Refusal::new(
                name,
                format!("role `{}` lets {program} only say its version", role.name),
            )
            .hint(PROPOSE)
        }
        Miss::Subcommand(word) => {
            let forms = templates
                .iter()
                .map(|template| form_of(template, program))
                .collect::<Vec<_>>()
                .join("  or  ");
            Refusal::new(
                word.unwrap_or(name),
                format!("this role has no such form of {program}"),
            )
            .hint(
                subcommands()
                    .filter(|_| templates.len() > 3)
                    .unwrap_or(forms),
            )
        }
        Miss::Option {
            word,
            name,
            options,
        } => {
            let place = if word == name {
                String::new()
            } else {
                format!(" (in {word})")
            };
            let in_full: Vec<_> = options
                .names()
                .filter(|full| name.len() > 2 && full.starts_with(&name))
                .collect();
            let hint = match in_full[..] {
                [] => format!(
                    "{form} with {}",
                    options.names().collect::<Vec<_>>().join(" ")
                ),
                _ => format!("the option in full: {}", in_full.join(" or ")),
            };
            Refusal::new(
                &name,
                format!("this role does not list that option of {program}{place}"),
            )
            .hint(hint)
        }
        Miss::Value {
            option,
            value,
            param,
        } => Refusal::new(value, format!("{option} takes {param}")).hint(form),
        Miss::NoValue(option) => {
            Refusal::new(option, "its value is missing, unfinished or starts with --")
                .hint(format!("{option} VALUE, or attach the value to the option"))
        }
        Miss::Operand(word, Some(item)) if item.name.is_some() => {
            let dashed = if word.starts_with('-') && item.param.is_open() {
                " that does not look like an option"
            } else {
                ""
            };
            Refusal::new(word, format!("{program} takes {}{dashed} here", item.param)).hint(form)
        }
        Miss::Operand(word, _) => Refusal::new(
            word,
            format!("this role's form of {program} has no place for it"),
        )
        .hint(
            subcommands()
                .filter(|_| matched == 0 && templates.len() > 3)
                .unwrap_or(form),
        ),
        Miss::NoOperand(item) => {
            Refusal::new(name, format!("an argument is missing: {}", item.param)).hint(form)
        }
        Miss::Required => Refusal::new(
            name,
            format!("it is allowed only with {}", template.requires.join(" or ")),
        )
        .hint(form),
    })
}

/// A template's form, without the other programs that share it.
fn form_of(template: &Template, program: &str) -> String {
    if template.programs.len() == 1 {
        return template.run.clone();
    }
    template
        .run
        .replacen(&template.programs.join("|"), program, 1)
}

/// The fixed words after the program's name, such as `compose ps`.
pub(super) fn subcommand(template: &Template) -> Option<String> {
    let words: Vec<_> = template.items[..template.subcommands]
        .iter()
        .map(|item| item.choices().join("|"))
        .collect();
    (!words.is_empty()).then(|| words.join(" "))
}

fn unknown_program(role: &Role, name: &str) -> Refusal {
    let program = file_name(name);
    if name != program && role.templates_for(program).next().is_some() {
        let known = role
            .templates_for(program)
            .map(|template| template.run.as_str())
            .next()
            .unwrap_or(program);
        return Refusal::new(name, "programs run only from the system's own folders").hint(known);
    }
    let own: Vec<_> = role
        .own
        .iter()
        .map(|template| template.run.as_str())
        .collect();
    let hint = match role.packs.is_empty() && (1..=4).contains(&own.len()) {
        _ if program == "scp" => "scp without -O, or corvid-ssh --put and --get".into(),
        true => own.join("  or  "),
        false => PROPOSE.into(),
    };
    Refusal::new(
        name,
        format!("role `{}` has no template for this program", role.name),
    )
    .hint(hint)
}

/// The role's packs' advice for the longest key whose words all stand in the command.
fn advice(role: &Role, program: &str, words: &[Word]) -> Option<&'static str> {
    let is_typed = |wanted: &str| {
        let letter = wanted.strip_prefix('-').filter(|letter| letter.len() == 1);
        let in_cluster = |text: &str| {
            letter.is_some_and(|l| {
                text.starts_with('-')
                    && !text.starts_with("--")
                    && text.split('.').take(1).any(|flags| flags.contains(l))
            })
        };
        words
            .iter()
            .any(|word| word.text.split('=').next() == Some(wanted) || in_cluster(&word.text))
    };
    let applies = |key: &str| {
        let mut parts = key.split(' ');
        parts
            .next()
            .is_some_and(|names| names.split('|').any(|name| name == program))
            && parts.all(|choices| choices.split('|').any(is_typed))
    };
    let names_own_pack = |advice: &str| {
        role.packs
            .iter()
            .any(|pack| advice.contains(&format!("pack `{}`", pack.name)))
    };
    let all = role
        .packs
        .iter()
        .flat_map(|pack| &pack.contents().instead)
        .filter(|(_, advice)| !names_own_pack(advice));
    all.filter(|(key, _)| applies(key))
        .max_by_key(|(key, _)| key.split(' ').count())
        .map(|(_, advice)| advice.as_str())
}
