//! Wording a refusal: the word, the reason and the nearest allowed form.

use super::file;
use super::near_miss::{PROPOSE, nearest_miss};
use super::remedy::{operators_remedy, packs_advice};
use super::select::{RunAs, best_match};
use crate::core::line::{Refusal, Word, quote};
use crate::core::policy::programs::bare_name;
use crate::core::policy::{Role, Template};

/// A role of no more templates than this is shown whole.
const MAX_FORMS_SHOWN: usize = 4;

pub fn not_a_command() -> Refusal {
    let reason = "this is how logs name a file operation, and it is not a command";
    Refusal::new(file::PROGRAM, reason)
        .hint("corvid-ssh --read, --ls, --stat, --get, --put, --write or --edit")
}

pub(super) fn takes_no_input(template: &Template, typed: &str) -> Refusal {
    let mut reason = String::from("its template does not take standard input");
    if !template.is_of_pack() {
        reason += "; the operator can allow that with stdin = true";
    }
    Refusal::new(typed, reason).hint(format!("{}, with no | or < before it", template.run))
}

/// Says why no template of `role` matches.
pub(super) fn explain(role: &Role, run_as: RunAs, name: &str, words: &[Word]) -> Refusal {
    if best_match(role, run_as.other(), name, words).is_some() {
        return wrong_account(run_as, name, words);
    }
    let mut refusal = match nearest_miss(role, run_as, name, words) {
        Some(refusal) => refusal,
        None => unknown_program(role, name),
    };

    let program = bare_name(name);
    if name == program
        && let Some(remedy) = operators_remedy(role, run_as, program, words)
    {
        refusal.reason += &format!("; the operator can allow it with {remedy}");
    }

    if let Some(advice) = packs_advice(role, program, words) {
        return refusal.hint(advice);
    }
    if let Some(url) = url_without_scheme(role, program, words) {
        return refusal.hint(format!("the URL in full, http://{url}"));
    }
    refusal
}

fn wrong_account(run_as: RunAs, name: &str, words: &[Word]) -> Refusal {
    let mut typed = vec![quote(name).into_owned()];
    typed.extend(words.iter().map(Word::retyped));
    let typed = typed.join(" ");

    match run_as {
        RunAs::Root => {
            Refusal::new("sudo", "this role does not run that command as root").hint(typed)
        }
        RunAs::Account => {
            Refusal::new(name, "this role allows that only as root").hint(format!("sudo {typed}"))
        }
    }
}

fn unknown_program(role: &Role, name: &str) -> Refusal {
    let program = bare_name(name);
    if name != program
        && let Some(known) = role.templates_for(program).next()
    {
        let reason = "programs run only from the system's own folders";
        return Refusal::new(name, reason).hint(&known.run);
    }

    let reason = format!("role `{}` has no template for this program", role.name);
    let refusal = Refusal::new(name, reason);
    if program == "scp" {
        return refusal.hint("scp without -O, or corvid-ssh --put and --get");
    }
    if role.packs.is_empty() && (1..=MAX_FORMS_SHOWN).contains(&role.own.len()) {
        let forms: Vec<_> = role.own.iter().map(|own| own.run.as_str()).collect();
        return refusal.hint(forms.join("  or  "));
    }
    refusal.hint(PROPOSE)
}

/// curl takes `localhost/x` for a URL, and the role's `urls` are matched as text.
fn url_without_scheme<'w>(role: &Role, program: &str, words: &'w [Word]) -> Option<&'w str> {
    if program != "curl" || role.templates_for(program).next().is_none() {
        return None;
    }

    let mut texts = words.iter().map(|word| word.text.as_str());
    texts.find(|text| text.starts_with("localhost") || text.starts_with("127."))
}
