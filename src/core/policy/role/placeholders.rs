//! The placeholders of one template: those declared, and those that it turns out to use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::params::Param;
use super::source::Problem;
use super::spec::TemplateSpec;

#[derive(Default)]
pub struct Placeholders {
    known: BTreeMap<String, Arc<Param>>,
    used: BTreeSet<String>,
}

impl Placeholders {
    /// Takes in a table's `params`, in place of any earlier ones of the same names.
    pub fn declare(&mut self, spec: &TemplateSpec) -> Result<(), Problem> {
        for (name, value) in &spec.params {
            let param = Problem::check(value, Param::from_toml)?;
            self.known.insert(name.clone(), Arc::new(param));
        }
        Ok(())
    }

    /// A placeholder that is not declared has the type that it is named after, or else is a word.
    pub fn use_one(&mut self, name: &str) -> Arc<Param> {
        self.used.insert(name.into());

        let entry = self.known.entry(name.into());
        let param = entry.or_insert_with(|| Arc::new(Param::named(name).unwrap_or(Param::Word)));
        param.clone()
    }

    /// One that `own` declares and does not use is a typo, which would leave the real one a mere
    /// word.
    pub fn into_used(
        mut self,
        own: &TemplateSpec,
    ) -> Result<BTreeMap<String, Arc<Param>>, Problem> {
        for (name, value) in &own.params {
            if !self.used.contains(name) {
                let message = format!(
                    "no {{{name}}} stands in `run` or `options`: correct the name, or remove it"
                );
                return Err(Problem::at(value, message));
            }
        }

        self.known.retain(|name, _| self.used.contains(name));
        Ok(self.known)
    }
}

/// The name inside `{name}`.
pub fn placeholder_name(word: &str) -> Option<&str> {
    let name = word.strip_prefix('{')?.strip_suffix('}')?;
    is_name(name).then_some(name)
}

/// Whether it can name a placeholder or a template.
pub fn is_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    !text.is_empty() && text.chars().all(is_allowed)
}
