//! git's repositories, and their filters, such as Git LFS. A read starts no filter, and git gives
//! up if one that is `required` does not start.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::text_of;

/// A repository can name any number, and each makes the environment longer.
const MAX_FILTERS: usize = 32;
const MAX_SUBMODULES: usize = 256;

/// The top of the repository around a resolved path, if there is one.
pub fn top_of(real: &Path) -> Option<&Path> {
    let is_bare = |folder: &Path| folder.join("HEAD").is_file() && folder.join("objects").is_dir();
    real.ancestors()
        .find(|folder| folder.join(".git").exists() || is_bare(folder))
}

/// Adds settings to git's environment that let it answer without the filters of the repository at
/// `top`.
pub fn make_filters_optional(top: &Path, env: &mut BTreeMap<String, OsString>) {
    let mut filters = BTreeSet::new();
    for file in settings_files(top) {
        filters.extend(filters_in(&text_of(&file)));
    }

    let count = env
        .get("GIT_CONFIG_COUNT")
        .and_then(|count| count.to_str()?.parse().ok());
    let first: usize = count.unwrap_or(0);
    for (index, filter) in (first..).zip(filters.iter().take(MAX_FILTERS)) {
        env.insert(
            format!("GIT_CONFIG_KEY_{index}"),
            format!("filter.{filter}.required").into(),
        );
        env.insert(format!("GIT_CONFIG_VALUE_{index}"), "false".into());
        env.insert("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into());
    }
}

fn settings_files(top: &Path) -> Vec<PathBuf> {
    let mut files = vec![
        "/etc/gitconfig".into(),
        top.join("config"),
        top.join(".git/config"),
    ];

    if let Ok(submodules) = fs::read_dir(top.join(".git/modules")) {
        for submodule in submodules.flatten().take(MAX_SUBMODULES) {
            files.push(submodule.path().join("config"));
        }
    }
    files
}

/// The names in headings such as `[filter "lfs"]`. An attribute cannot name a filter with other
/// characters.
fn filters_in(config: &str) -> Vec<String> {
    let mut names = Vec::new();
    for line in config.lines() {
        let Some((section, name)) = heading_in(line) else {
            continue;
        };

        let is_name =
            (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
        if section.eq_ignore_ascii_case("filter") && is_name {
            names.push(name.into());
        }
    }
    names
}

/// A heading's section and name.
fn heading_in(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = line.split_once('[')?;
    let (heading, _) = rest.split_once(']')?;
    let (section, name) = heading.split_once([' ', '\t', '.'])?;
    Some((section, name.trim().trim_matches('"')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_found_however_its_heading_is_written() {
        let config = "\u{feff}[filter \"lfs\"]\r\n\trequired = true\r\n[core]\n  \
                      [Filter.crypt] clean = x\n[remote \"filter\"]\n[filter \"a\0b\"]\n";
        assert_eq!(filters_in(config), ["lfs", "crypt"]);
    }
}
