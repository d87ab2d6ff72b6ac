//! The refusal that the template which came nearest to matching gives.

use std::cmp::Reverse;
use std::sync::Arc;

use super::matcher::{Miss, Progress, match_words};
use super::select::{RunAs, candidates};
use crate::core::line::{Refusal, Word};
use crate::core::policy::programs::bare_name;
use crate::core::policy::role::options::Options;
use crate::core::policy::{Role, Template};

pub const PROPOSE: &str =
    "corvid-ssh --list HOST shows what is allowed, and corvid-ssh --propose asks for more";

/// With more forms than this, a program's subcommands are listed in their place.
const MAX_FORMS_SHOWN: usize = 3;

struct Nearest<'a> {
    /// The program as typed, and without its folder.
    name: &'a str,
    program: &'a str,
    template: &'a Template,
    progress: Progress,
    /// Every template that was tried.
    tried: &'a [&'a Arc<Template>],
}

/// None if the role has no template for the program.
pub fn nearest_miss(role: &Role, run_as: RunAs, name: &str, words: &[Word]) -> Option<Refusal> {
    let mut tried: Vec<_> = candidates(role, run_as, name).collect();
    if tried.is_empty() {
        tried.extend(candidates(role, run_as.other(), name));
    }

    let misses = tried.iter().filter_map(|template| {
        let (progress, miss) = match_words(template, words, &role.lists).err()?;
        Some((template, progress, miss))
    });
    let (template, progress, miss) = misses.min_by_key(|(_, progress, _)| Reverse(*progress))?;

    let program = bare_name(name);
    let tells_version = |template: &&Arc<Template>| template.name.starts_with("system.version");
    if progress.subcommand_words == 0 && tried.iter().all(tells_version) {
        let reason = format!("role `{}` lets {program} only say its version", role.name);
        return Some(Refusal::new(name, reason).hint(PROPOSE));
    }

    let nearest = Nearest {
        name,
        program,
        template,
        progress,
        tried: &tried,
    };
    Some(nearest.refusal(miss))
}

impl Nearest<'_> {
    fn refusal(&self, miss: Miss) -> Refusal {
        let program = self.program;
        match miss {
            Miss::Subcommand(word) => self.no_such_form(word.unwrap_or(self.name)),
            Miss::Option {
                word,
                name,
                options,
            } => self.unlisted_option(word, &name, options),
            Miss::Value {
                option,
                value,
                param,
            } => self.with_form(value, format!("{option} takes {param}")),
            Miss::NoValue(option) => {
                Refusal::new(option, "its value is missing, unfinished or starts with --")
                    .hint(format!("{option} VALUE, or attach the value to the option"))
            }
            Miss::Operand(word, Some(item)) if item.name.is_some() => {
                let mut wanted = item.param.to_string();
                if word.starts_with('-') && item.param.is_open() {
                    wanted += " that does not look like an option";
                }
                self.with_form(word, format!("{program} takes {wanted} here"))
            }
            Miss::Operand(word, _) => self.no_place_for(word),
            Miss::NoOperand(item) => {
                self.with_form(self.name, format!("an argument is missing: {}", item.param))
            }
            Miss::Required => {
                let options = self.template.requires.join(" or ");
                self.with_form(self.name, format!("it is allowed only with {options}"))
            }
        }
    }

    fn no_such_form(&self, word: &str) -> Refusal {
        let reason = format!("this role has no such form of {}", self.program);
        let refusal = Refusal::new(word, reason);
        if let Some(subcommands) = self.subcommands() {
            return refusal.hint(subcommands);
        }

        let forms: Vec<_> = self.tried.iter().map(|each| self.form_of(each)).collect();
        refusal.hint(forms.join("  or  "))
    }

    fn no_place_for(&self, word: &str) -> Refusal {
        let reason = format!("this role's form of {} has no place for it", self.program);
        if self.progress.subcommand_words == 0
            && let Some(subcommands) = self.subcommands()
        {
            return Refusal::new(word, reason).hint(subcommands);
        }
        self.with_form(word, reason)
    }

    fn unlisted_option(&self, word: &str, name: &str, options: &Options) -> Refusal {
        let mut reason = format!("this role does not list that option of {}", self.program);
        if word != name {
            reason += &format!(" (in {word})");
        }
        let refusal = Refusal::new(name, reason);

        let longer = options.names().filter(|full| full.starts_with(name));
        let in_full: Vec<_> = longer.collect();
        if name.len() > 2 && !in_full.is_empty() {
            return refusal.hint(format!("the option in full: {}", in_full.join(" or ")));
        }

        let form = self.form_of(self.template);
        let listed: Vec<_> = options.names().collect();
        refusal.hint(format!("{form} with {}", listed.join(" ")))
    }

    fn with_form(&self, word: &str, reason: String) -> Refusal {
        Refusal::new(word, reason).hint(self.form_of(self.template))
    }

    /// None if there are none, or if the forms are few enough to show.
    fn subcommands(&self) -> Option<String> {
        if self.tried.len() <= MAX_FORMS_SHOWN {
            return None;
        }

        let mut all: Vec<_> = self
            .tried
            .iter()
            .filter_map(|each| each.subcommand())
            .collect();
        all.dedup();
        if all.is_empty() {
            return None;
        }
        Some(format!("{} {}", self.program, all.join(", ")))
    }

    /// A template's form, without the other programs that share it.
    fn form_of(&self, template: &Template) -> String {
        if template.programs.len() == 1 {
            return template.run.clone();
        }
        let shared = template.programs.join("|");
        template.run.replacen(&shared, self.program, 1)
    }
}
