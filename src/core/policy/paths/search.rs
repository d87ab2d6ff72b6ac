//! The denied files under the folders that a command may change, so that the operator is told.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::deny::{Deny, Spared};
use super::server::{Kind, Listing, REPOSITORY_SIGNS, Server, exact_text};

/// How many names are examined for one command.
const MAX_SEARCHED: usize = 200_000;
const MAX_NAMED: usize = 20;
/// How many folders a server is asked about at once.
const BATCH: usize = 64;

pub struct Denied {
    /// In order, as [`exact_text`] writes them.
    pub paths: Vec<String>,
    /// There may be more.
    pub is_cut: bool,
}

struct Search<'a> {
    deny: &'a Deny,
    spared: &'a Spared,
    waiting: Vec<PathBuf>,
    denied: Vec<String>,
}

/// The answer goes into a digest that is worked out twice, so the order of the search is fixed.
pub async fn find_denied<S: Server>(
    server: &S,
    deny: &Deny,
    spared: &Spared,
    folders: Vec<PathBuf>,
) -> Denied {
    let mut search = Search {
        deny,
        spared,
        waiting: folders,
        denied: Vec::new(),
    };
    let mut searched = 0;
    let mut listed = 0;
    let mut has_gap = false;

    while !search.waiting.is_empty() && searched < MAX_SEARCHED && listed < S::MOST_FOLDERS_SEARCHED
    {
        let batch_start = search.waiting.len().saturating_sub(BATCH);
        let batch = search.waiting.split_off(batch_start);

        for (folder, listing) in batch.iter().zip(server.list(&batch).await) {
            listed += 1;
            match listing {
                Listing::Names(names) => {
                    searched += names.len();
                    search.examine(folder, names);
                }
                Listing::TooLong => has_gap = true,
                Listing::Closed | Listing::Absent => {}
            }
        }
    }

    let mut paths = search.denied;
    paths.sort();
    paths.dedup();

    let is_cut = has_gap || !search.waiting.is_empty() || paths.len() > MAX_NAMED;
    paths.truncate(MAX_NAMED);
    Denied { paths, is_cut }
}

impl Search<'_> {
    fn examine(&mut self, folder: &Path, mut names: Vec<(OsString, Kind)>) {
        let has_sign = |sign: &&str| names.iter().any(|(name, _)| name == sign);
        if REPOSITORY_SIGNS.iter().all(has_sign) {
            if !self.spared.lifts_repositories() {
                self.denied.push(exact_text(folder));
            }
            return;
        }

        names.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in names {
            let path = folder.join(name);
            if self.deny.naming(&path, self.spared).is_some() {
                self.denied.push(exact_text(&path));
            } else if kind == Kind::Folder {
                self.waiting.push(path);
            }
        }
    }
}
