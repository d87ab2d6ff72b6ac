//! Where a line's paths led when it was shown for approval, and holding the line to that.
//!
//! The operator is shown this, its digest is signed, and the server works it out again before the
//! line starts.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::path_use::PathUse;
use super::server::{Found, Kind, exact_text};
use crate::core::line::Refusal;
use crate::core::policy::{Permit, Step};

const MAX_NAMED_AS_CHANGED: usize = 5;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    /// One for each command of the line, in order.
    pub steps: Vec<Resolved>,
}

/// Paths are as [`exact_text`] writes them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    pub fate: Fate,
    pub cwd: String,
    pub places: Vec<Place>,
    /// An earlier command of the line changes things, so these paths may lead elsewhere by its
    /// turn.
    pub follows_a_change: bool,
    /// Denied files under the folders that it may change.
    pub denied: Vec<String>,
    /// There may be more of those.
    pub is_search_cut: bool,
}

/// What can be said of a command's turn before anything runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    #[default]
    MayRun,
    /// It is a `cd` to this path, which is no folder.
    CannotEnter(String),
    /// The outcome of a `cd` before it rules it out, so its paths were not resolved.
    Skipped,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub link: String,
    pub real: String,
    pub kind: Kind,
    pub is_changed: bool,
}

impl Resolution {
    pub fn digest(&self) -> [u8; 32] {
        let json = serde_json::to_vec(self).expect("plain data has a JSON form");
        Sha256::digest(json).into()
    }

    pub fn check_unchanged(&self, shown: &[u8; 32]) -> Result<(), Refusal> {
        if self.digest() == *shown {
            return Ok(());
        }

        let places = self.steps.iter().flat_map(|step| &step.places);
        let mut now: Vec<_> = places
            .take(MAX_NAMED_AS_CHANGED + 1)
            .map(Place::to_string)
            .collect();
        if let Some(more) = now.get_mut(MAX_NAMED_AS_CHANGED) {
            *more = "and more".into();
        }

        let mut refusal = changed("(its paths)");
        refusal.reason += &format!("; it now names {}", now.join(", "));
        Err(refusal)
    }

    /// Checks a path of `step` at the moment of its use. Earlier commands of the line may have
    /// taken a long time, in which a link could be pointed elsewhere.
    pub fn check_shown(
        &self,
        permit: &Permit,
        step: &Step,
        cwd: &Path,
        real: &Path,
    ) -> Result<(), Refusal> {
        let mut pairs = permit.script().commands().zip(&self.steps);
        let Some((_, resolved)) = pairs.find(|(own, _)| std::ptr::eq(*own, step)) else {
            return Err(changed(""));
        };

        let text = exact_text(real);
        if resolved.shows(&text) || is_fleeting(real) {
            return Ok(());
        }

        // A `cd` that was taken to succeed has failed, or the other way round.
        if exact_text(cwd) != resolved.cwd {
            let reason = format!(
                "it would run in {}, which is not the folder that it was shown in",
                cwd.display()
            );
            let hint = "full paths, or each cd joined to what follows by &&";
            return Err(Refusal::new(text, reason).hint(hint));
        }

        // The operator was told that the line itself may change where this leads.
        if resolved.follows_a_change {
            return Ok(());
        }
        Err(changed(&text))
    }
}

impl Resolved {
    /// `places` are in order of `real`.
    fn shows(&self, real: &String) -> bool {
        let found = self.places.binary_search_by(|place| place.real.cmp(real));
        found.is_ok()
    }
}

impl Place {
    pub(super) fn of(found: &Found, path_use: PathUse) -> Place {
        Place {
            link: exact_text(&found.link),
            real: exact_text(&found.real),
            kind: found.kind,
            is_changed: path_use == PathUse::Write,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place {
            link, real, kind, ..
        } = self;
        let kind = match kind {
            Kind::Absent => "not there yet",
            Kind::File => "a file",
            Kind::Folder => "a folder",
            Kind::Stream | Kind::Other => "a special file",
            Kind::Unseen => "the account cannot see what is there",
        };
        if link == real {
            write!(f, "{real} ({kind})")
        } else {
            write!(f, "{link}, a link to {real} ({kind})")
        }
    }
}

fn changed(word: &str) -> Refusal {
    Refusal::new(
        word,
        "what the line names on the server has changed since it was shown for approval",
    )
    .hint("send it again; changes that build on each other go in one line, joined by &&")
}

/// Processes come and go, and no root under /proc can be written.
pub(super) fn is_fleeting(real: &Path) -> bool {
    real.starts_with("/proc")
}
