//! Lines of an `authorized_keys` file.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use data_encoding::BASE64;

pub struct Key {
    pub line: String,
    encoded: String,
}

#[derive(Default)]
pub struct KeyChanges {
    /// Login keys to force to the gate.
    pub forced: Vec<Key>,
    pub retired: Vec<Key>,
}

impl FromStr for Key {
    type Err = String;

    /// The line goes after our own options. Options of its own, or a second line, could undo them.
    fn from_str(text: &str) -> Result<Key, String> {
        let line = text.trim_start_matches('\u{feff}').trim();
        let mut words = line.split_whitespace();
        let kind = words.next().unwrap_or_default();
        let encoded = words.next().unwrap_or_default();

        // A key's bytes start with the length of its kind's name, and then that name.
        let blob = BASE64.decode(encoded.as_bytes()).unwrap_or_default();
        let starts_with_its_kind = blob
            .get(4..)
            .is_some_and(|rest| rest.starts_with(kind.as_bytes()));
        if !starts_with_its_kind || line.contains(char::is_control) {
            return Err("a key is one line with no options before it, such as \
                        `ssh-ed25519 AAAA... comment`"
                .into());
        }

        Ok(Key {
            line: line.into(),
            encoded: encoded.into(),
        })
    }
}

impl Key {
    pub fn is_in_any_line(&self, text: &str) -> bool {
        text.lines().any(|line| self.is_in(line))
    }

    fn logs_in_unguarded(&self, text: &str) -> bool {
        text.lines()
            .any(|line| self.is_in(line) && is_unguarded_key(line))
    }

    fn is_in(&self, line: &str) -> bool {
        is_key(line) && line.split_whitespace().any(|word| word == self.encoded)
    }
}

impl KeyChanges {
    /// `text` with the new keys forced to `command`, and without the retired ones. A line that is
    /// right already keeps its place, and lines that force no gate stay as they are.
    pub fn applied(&self, text: &str, command: &str) -> String {
        let mut missing: Vec<_> = self
            .forced
            .iter()
            .map(|key| format!("restrict,command=\"{command}\" {}\n", key.line))
            .collect();

        let mut updated = String::new();
        for line in text.split_inclusive('\n') {
            if let Some(at) = missing.iter().position(|wanted| wanted == line) {
                missing.remove(at);
                updated += line;
            } else if !gates_one_of(line, &self.retired) && !gates_one_of(line, &self.forced) {
                updated += line;
            }
        }

        let ends_mid_line = !updated.is_empty() && !updated.ends_with('\n');
        if ends_mid_line && !missing.is_empty() {
            updated.push('\n');
        }
        updated + &missing.concat()
    }

    pub fn without_retired(&self, text: &str) -> String {
        text.split_inclusive('\n')
            .filter(|line| !gates_one_of(line, &self.retired))
            .collect()
    }

    /// Forcing a key that someone logs in with would shut them out.
    pub fn check_unshared(&self, path: &Path, text: &str) -> Result<(), String> {
        if self.forced.iter().any(|key| key.logs_in_unguarded(text)) {
            return Err(format!(
                "that key already logs in unguarded, by {}, and someone may depend on it: remove \
                 it there, or give the host a key of its own with `corvid-admin host rotate`",
                path.display()
            ));
        }
        Ok(())
    }

    /// A retired key's line stays if it forces no gate, since it may be someone's own.
    pub fn note_on_retired(&self, path: &Path, text: &str) -> Option<String> {
        if !self.retired.iter().any(|key| key.logs_in_unguarded(text)) {
            return None;
        }
        Some(format!(
            "the old key still logs in unguarded, by {}: remove it there if nobody needs it",
            path.display()
        ))
    }

    /// A key that is in none of the files that this install looks after may log in by another.
    pub fn check_retired_are_in(&self, text: &str) -> Result<(), String> {
        if !self.retired.iter().all(|key| key.is_in_any_line(text)) {
            return Err(
                "the key to retire was not found: was it installed with root, or without, \
                        or by hand?"
                    .into(),
            );
        }
        Ok(())
    }
}

/// The roles that the gates in a keys file are given.
pub fn roles_in(text: &str) -> BTreeSet<&str> {
    text.lines().filter_map(role_of).collect()
}

pub fn is_unguarded_key(line: &str) -> bool {
    is_key(line) && role_of(line).is_none()
}

fn gates_one_of(line: &str, keys: &[Key]) -> bool {
    role_of(line).is_some() && keys.iter().any(|key| key.is_in(line))
}

fn is_key(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// The role that a line's gate is given, if it forces one.
fn role_of(line: &str) -> Option<&str> {
    let (_, after) = line.split_once("corvid-gate --role ")?;
    let path = after.split([' ', '"']).next()?;
    Path::new(path).file_stem()?.to_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND: &str = "corvid-gate --role /r/web.toml";

    fn key(name: &str) -> String {
        let blob = format!("\0\0\0\x04kind{name}");
        format!("kind {}", BASE64.encode(blob.as_bytes()))
    }

    fn gated(name: &str) -> String {
        format!("restrict,command=\"{COMMAND}\" {}\n", key(name))
    }

    fn changes(forced: &str, retired: &str) -> KeyChanges {
        KeyChanges {
            forced: vec![key(forced).parse().unwrap()],
            retired: vec![key(retired).parse().unwrap()],
        }
    }

    #[test]
    fn a_key_cannot_bring_options_or_a_second_line() {
        assert!(key("a").parse::<Key>().is_ok());
        assert!(format!("pty {}", key("a")).parse::<Key>().is_err());
        assert!(
            format!("{}\n{}", key("a"), key("b"))
                .parse::<Key>()
                .is_err()
        );
    }

    #[test]
    fn only_gated_lines_are_replaced_or_retired() {
        let before = format!("{}{}", gated("old"), key("old"));
        let after = changes("new", "old").applied(&before, COMMAND);

        assert_eq!(after, format!("{}\n{}", key("old"), gated("new")));
        assert_eq!(changes("new", "old").applied(&after, COMMAND), after);
    }

    #[test]
    fn a_key_that_logs_in_unguarded_is_not_forced() {
        let changes = changes("new", "old");
        assert!(
            changes
                .check_unshared(Path::new("keys"), &gated("new"))
                .is_ok()
        );
        assert!(
            changes
                .check_unshared(Path::new("keys"), &key("new"))
                .is_err()
        );
    }
}
