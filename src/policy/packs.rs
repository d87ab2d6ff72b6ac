//! The built-in packs. Each is parsed when a line first names one of its programs.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use super::spec::PackSpec;
use super::{Diagnostic, Source, Template, template};

#[derive(Debug)]
pub struct Pack {
    pub name: &'static str,
    pub in_inspect: bool,
    pub programs: &'static [&'static str],
    pub text: &'static str,
}

pub struct Contents {
    #[cfg_attr(not(feature = "client"), expect(dead_code, reason = "only --list shows it"))]
    pub about: String,
    pub instead: BTreeMap<String, String>,
    pub templates: Vec<Arc<Template>>,
}

pub static PACKS: &[Pack] = include!(concat!(env!("OUT_DIR"), "/packs.rs"));

/// The packs that a role means by `name`.
pub fn named(name: &str) -> Result<Vec<&'static Pack>, String> {
    let found: Vec<_> =
        PACKS.iter().filter(|pack| pack.name == name || (pack.in_inspect && name == "inspect")).collect();
    if found.is_empty() {
        let names: Vec<_> = PACKS.iter().map(|pack| pack.name).collect();
        return Err(format!("there is no pack `{name}`: use inspect, {}", names.join(", ")));
    }
    Ok(found)
}

impl Pack {
    pub fn contents(&'static self) -> &'static Contents {
        static PARSED: LazyLock<BTreeMap<&str, OnceLock<Contents>>> =
            LazyLock::new(|| PACKS.iter().map(|pack| (pack.name, OnceLock::new())).collect());
        PARSED[self.name]
            .get_or_init(|| self.parse().unwrap_or_else(|error| panic!("a built-in pack is broken: {error}")))
    }

    fn parse(&self) -> Result<Contents, Diagnostic> {
        let source = Source::new(self.name, self.text);
        let PackSpec { about, instead, commands } = source.parse()?;
        let templates = template::compile_all(&commands, Some(self.name)).map_err(|problem| source.explain(problem))?;
        Ok(Contents { about, instead, templates })
    }

    pub fn templates_for<'a>(&'static self, program: &'a str) -> impl Iterator<Item = &'a Arc<Template>> + use<'a> {
        let templates = self.programs.contains(&program).then(|| &self.contents().templates);
        templates.into_iter().flatten().filter(move |template| template.programs.iter().any(|name| name == program))
    }
}
