//! What the packs have to say about a refused command.

use super::matcher::{Miss, match_words};
use super::select::RunAs;
use crate::core::line::Word;
use crate::core::policy::role::lists::Lists;
use crate::core::policy::role::packs::{PACKS, Pack};
use crate::core::policy::role::params::Param;
use crate::core::policy::{Class, Role, Template};

/// What the role lacks for a pack to allow these words: the pack, an entry in one of its lists, or
/// both.
pub fn operators_remedy(
    role: &Role,
    run_as: RunAs,
    program: &str,
    words: &[Word],
) -> Option<String> {
    for pack in &PACKS {
        for template in pack.templates_for(program) {
            if let Some(lacks) = all_lacking(role, run_as, pack, template, words)
                && !lacks.is_empty()
            {
                return Some(lacks.join(" and "));
            }
        }
    }
    None
}

/// None if no change to the role would make `template` match.
fn all_lacking(
    role: &Role,
    run_as: RunAs,
    pack: &Pack,
    template: &Template,
    words: &[Word],
) -> Option<Vec<String>> {
    let needs_sudo_reads = match run_as {
        RunAs::Account if !template.sudo => false,
        RunAs::Root if template.sudo => false,
        RunAs::Root if template.class == Class::Read => true,
        _ => return None,
    };

    let mut lacks = entries_lacking(role.lists.clone(), template, words)?;
    if !role.has_pack(pack.name) {
        lacks.insert(0, format!("the pack `{}`", pack.name));
    }
    if needs_sudo_reads && !role.sudo_reads {
        lacks.push("sudo_reads = true".into());
    }
    Some(lacks)
}

/// The entries that `urls` and `services` would need for `template` to match. None if no entries
/// would do.
fn entries_lacking(mut trial: Lists, template: &Template, words: &[Word]) -> Option<Vec<String>> {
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

/// The `instead` entry, among the role's packs, with the longest key that describes the command.
pub fn packs_advice(role: &Role, program: &str, words: &[Word]) -> Option<&'static str> {
    let entries = role.packs.iter().flat_map(|pack| &pack.contents().instead);
    let (_, advice) = entries
        .filter(|(key, _)| describes(key, program, words))
        .filter(|(_, advice)| !suggests_a_pack_it_has(role, advice))
        .max_by_key(|(key, _)| key.split(' ').count())?;
    Some(advice)
}

/// A key such as `git log -p|-u` is a program, then words that must all stand in the command.
fn describes(key: &str, program: &str, words: &[Word]) -> bool {
    let mut parts = key.split(' ');
    let programs = parts.next().unwrap_or_default();
    if !programs.split('|').any(|name| name == program) {
        return false;
    }

    let is_typed = |wanted: &str| words.iter().any(|word| spells(&word.text, wanted));
    parts.all(|choices| choices.split('|').any(is_typed))
}

fn spells(word: &str, wanted: &str) -> bool {
    if word.split('=').next() == Some(wanted) {
        return true;
    }

    // A letter counts in a cluster too, up to a suffix such as that of `sed -i.bak`.
    let Some(letter) = wanted.strip_prefix('-') else {
        return false;
    };
    let is_cluster = word.starts_with('-') && !word.starts_with("--");
    let letters = word.split('.').next().unwrap_or_default();
    letter.len() == 1 && is_cluster && letters.contains(letter)
}

fn suggests_a_pack_it_has(role: &Role, advice: &str) -> bool {
    role.packs
        .iter()
        .any(|pack| advice.contains(&format!("pack `{}`", pack.name)))
}
