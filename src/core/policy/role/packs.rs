//! The built-in packs. A program's templates are parsed when a line first names it, since a
//! one-shot gate has no time for more.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::compile::{Origin, compile_all};
use super::source::{Diagnostic, Source};
use super::spec::{PackCheck, PackSpec};
use super::template::Template;

#[derive(Debug)]
pub struct Pack {
    pub name: &'static str,
    pub in_inspect: bool,
    pub text: &'static str,
    parsed: OnceLock<Contents>,
    parts: &'static [Part],
}

/// One program's tables and those that they are `like`, which `build.rs` made a pack of their own.
#[derive(Debug)]
struct Part {
    program: &'static str,
    text: &'static str,
    parsed: OnceLock<Contents>,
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
        self.parsed.get_or_init(|| self.load(self.text))
    }

    pub fn templates_for<'a>(
        &'static self,
        program: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Template>> + use<'a> {
        let templates = match self.parts.iter().find(|part| part.program == program) {
            Some(part) => &part.parsed.get_or_init(|| self.load(part.text)).templates[..],
            None => &[],
        };

        // A part also has the templates of other programs that its own are `like`.
        templates
            .iter()
            .filter(move |template| template.programs.iter().any(|name| name == program))
    }

    fn load(&self, text: &str) -> Contents {
        match self.parse(text) {
            Ok(contents) => contents,
            Err(error) => panic!("a built-in pack is broken: {error}"),
        }
    }

    fn parse(&self, text: &str) -> Result<Contents, Diagnostic> {
        let source = Source::new(self.name, text);
        let spec: PackSpec = source.parse()?;
        let templates = compile_all(&spec.commands, Origin::Pack(self.name))
            .map_err(|problem| source.explain(problem))?;

        Ok(Contents {
            about: spec.about,
            instead: spec.instead,
            checks: spec.checks,
            templates,
        })
    }
}

impl Part {
    const fn new(program: &'static str, text: &'static str) -> Part {
        Part {
            program,
            text,
            parsed: OnceLock::new(),
        }
    }
}
