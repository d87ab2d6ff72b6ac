//! How the secrets in what a command prints are hidden.

use std::path::Path;
use std::sync::Arc;

use super::step::Run;
use crate::core::policy::{Confine, Prints, Role, Spared};
use crate::core::secrets::stream::Hider;
use crate::core::secrets::{self, Syntax};

impl Run {
    /// None if all that it can print came from views, logs and its caller.
    pub fn prints(&self) -> Option<Prints> {
        let template = &self.template;
        if template.raw {
            return None;
        }
        if template.prints.is_some() {
            return template.prints;
        }

        let reaches_further = template.sees_secrets
            || template.confine != Confine::Full
            || !template.credentials.is_empty()
            || !self.needs.read.is_empty()
            || self.needs.connects()
            || self.reads_repository();
        reaches_further.then_some(Prints::Report)
    }

    /// The syntax of the file that an argument names, as `FILE` or `REVISION:FILE`.
    pub fn syntax_named(&self) -> Option<Syntax> {
        let others = self.args.iter().filter(|arg| arg.path.is_none());
        let mut names = others.filter_map(|arg| arg.word.text.rsplit(':').next());
        names.find_map(|name| Syntax::of(&Path::new("/").join(name)))
    }
}

impl Prints {
    /// `known` are values that the command was given, which are hidden wherever they stand. `named`
    /// is from [`Run::syntax_named`].
    pub fn hider(self, role: Arc<Role>, named: Option<Syntax>, known: Vec<Vec<u8>>) -> Hider {
        let find = move |text: &[u8]| {
            let is_closed = |path: &Path| role.deny.covering(path, &Spared::ENV_FILES).is_some();
            let mut places = match self {
                Prints::Report => secrets::find(text, Syntax::Report),
                Prints::Settings => secrets::find(text, Syntax::Settings),
                Prints::Environment => secrets::find(text, Syntax::Environment),
                Prints::Git => secrets::git::find(text, named, is_closed),
                Prints::Blame => secrets::git::find_in_blame(text, named),
                Prints::Matches => secrets::git::find_in_matches(text, is_closed),
            };

            for value in &known {
                places.extend(secrets::find_value(text, value));
            }
            secrets::joined(places)
        };

        // The second argument says at which lines the text may be cut and searched in parts.
        match self {
            Prints::Report | Prints::Settings => {
                Hider::new(find, |line| !line[0].is_ascii_whitespace())
            }
            Prints::Environment => Hider::new(find, |_| false),
            Prints::Matches => Hider::new(find, |_| true),
            Prints::Git | Prints::Blame => Hider::new(find, secrets::git::starts_part),
        }
    }
}
