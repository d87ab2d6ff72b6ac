//! A role's `needs` table: what the packs' templates need on its servers, beyond what the packs
//! know of.

use std::collections::BTreeMap;

use super::needs::Needs;
use super::packs::Pack;
use super::source::Problem;
use super::spec::{Confine, Text};
use super::template::Template;

/// Needs that have been checked, by the name of a pack or of one of its templates.
#[derive(Debug)]
pub struct AddedNeeds(BTreeMap<String, Vec<String>>);

impl AddedNeeds {
    pub fn compile(
        table: &BTreeMap<Text, Vec<Text>>,
        packs: &[&'static Pack],
    ) -> Result<AddedNeeds, Problem> {
        let mut added = BTreeMap::new();
        for (name, needs) in table {
            let templates = Problem::check(name, |name| templates_named(name, packs))?;
            for need in needs {
                Problem::check(need, |need| check_need(need, &templates))?;
            }

            let checked = needs.iter().map(|need| need.to_string()).collect();
            added.insert(name.to_string(), checked);
        }
        Ok(AddedNeeds(added))
    }

    /// A template's own needs, with those that the role adds.
    pub fn with(&self, template: &Template) -> Needs {
        let mut needs = template.needs.clone();
        let Some((pack, _)) = template.name.split_once('.') else {
            return needs;
        };

        for name in [pack, &template.name] {
            let Some(added) = self.0.get(name) else {
                continue;
            };
            for need in added {
                needs
                    .add(need)
                    .expect("it was checked when the role was read");
            }
        }
        needs
    }
}

fn templates_named(name: &str, packs: &[&'static Pack]) -> Result<Vec<&'static Template>, String> {
    let pack_name = name.split('.').next().unwrap_or(name);
    let Some(pack) = packs.iter().find(|pack| pack.name == pack_name) else {
        let names: Vec<_> = packs.iter().map(|pack| pack.name).collect();
        return Err(format!(
            "`{pack_name}` is not one of this role's packs ({}): name a pack, or a template as \
             \"PACK.NAME\"",
            names.join(", ")
        ));
    };

    let all = pack.contents().templates.iter().map(|template| &**template);
    let named: Vec<_> = all
        .filter(|template| name == pack_name || template.name == name)
        .collect();
    if named.is_empty() {
        return Err(format!(
            "there is no template `{name}`: copy its name from the notice, or name the whole \
             pack"
        ));
    }
    Ok(named)
}

/// A pack's class and options were chosen for what it could do then, so a role can only let it see
/// more.
fn check_need(need: &str, templates: &[&Template]) -> Result<(), String> {
    let needs = Needs::only(need)?;
    if needs.changes_things() {
        return Err(format!(
            "`{need}` would let a pack's command change things: write a template of your own \
             for that"
        ));
    }

    let reads_any_file = templates
        .iter()
        .find(|template| template.confine == Confine::Seccomp);
    if let Some(template) = reads_any_file
        && needs.starts_programs()
    {
        return Err(format!(
            "{} can read any file, so it cannot start programs: name the other templates one by \
             one",
            template.name
        ));
    }
    Ok(())
}
