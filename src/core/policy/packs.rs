//! The built-in packs. A program's templates are parsed when a line first names it, since a one-shot gate has no time for more.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::spec::PackSpec;
use super::{PackCheck, Source, Template, template};

#[derive(Debug)]
pub struct Pack {
    pub name: &'static str,
    pub in_inspect: bool,
    pub text: &'static str,
    parsed: OnceLock<Contents>,
    /// Each program, and the part of `text` that describes it.
    programs: &'static [(&'static str, &'static str, OnceLock<Contents>)],
}

#[derive(Debug)]
pub struct Contents {
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "only --list shows it")
    )]
    pub about: String,
    pub instead: BTreeMap<String, String>,
    pub checks: Vec<PackCheck>,
    pub templates: Vec<Arc<Template>>,
}

// It defines `PACKS`.
include!(concat!(env!("OUT_DIR"), "/packs.rs"));

/// The packs that a role means by `name`.
pub fn named(name: &str) -> Result<Vec<&'static Pack>, String> {
    let found: Vec<_> = PACKS
        .iter()
        .filter(|pack| pack.name == name || (pack.in_inspect && name == "inspect"))
        .collect();
    if found.is_empty() {
        let names: Vec<_> = PACKS.iter().map(|pack| pack.name).collect();
        return Err(format!(
            "there is no pack `{name}`: use inspect, {}",
            names.join(", ")
        ));
    }
    Ok(found)
}

impl Pack {
    /// The whole pack.
    pub fn contents(&'static self) -> &'static Contents {
        self.parsed.get_or_init(|| self.parse(self.text))
    }

    pub fn templates_for<'a>(
        &'static self,
        program: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Template>> + use<'a> {
        let found = self.programs.iter().find(|(name, ..)| *name == program);
        let templates =
            found.map(|(_, part, parsed)| &parsed.get_or_init(|| self.parse(part)).templates);
        templates
            .into_iter()
            .flatten()
            .filter(move |template| template.programs.iter().any(|name| name == program))
    }

    fn parse(&self, text: &str) -> Contents {
        let source = Source::new(self.name, text);
        let compile = |PackSpec {
                           about,
                           instead,
                           checks,
                           commands,
                       }| {
            let templates = template::compile_all(&commands, Some(self.name))
                .map_err(|problem| source.explain(problem))?;
            Ok(Contents {
                about,
                instead,
                checks,
                templates,
            })
        };
        source
            .parse()
            .and_then(compile)
            .unwrap_or_else(|error| panic!("a built-in pack is broken: {error}"))
    }
}
