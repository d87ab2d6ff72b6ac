//! Lines of an `authorized_keys` file.

use std::path::Path;
use std::str::FromStr;

use super::Wanted;

pub struct Key {
    pub line: String,
    encoded: String,
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Key, String> {
        let line = text.trim_start_matches('\u{feff}').trim();
        let mut words = line.split_whitespace();
        let (kind, encoded) = (
            words.next().unwrap_or_default(),
            words.next().unwrap_or_default(),
        );
        let blob = data_encoding::BASE64
            .decode(encoded.as_bytes())
            .unwrap_or_default();
        if blob
            .get(4..)
            .is_none_or(|rest| !rest.starts_with(kind.as_bytes()))
            || line.contains(char::is_control)
        {
            return Err("a key is one line with no options before it, such as `ssh-ed25519 AAAA... comment`".into());
        }
        Ok(Key {
            line: line.into(),
            encoded: encoded.into(),
        })
    }
}

impl Key {
    pub fn is_in(&self, line: &str) -> bool {
        is_key(line) && line.split_whitespace().any(|word| word == self.encoded)
    }
}

pub fn is_key(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// The role that a line's gate is given, if it forces one.
pub fn role_of(line: &str) -> Option<&str> {
    let path = line
        .split_once("corvid-gate --role ")?
        .1
        .split([' ', '"'])
        .next()?;
    Path::new(path).file_stem()?.to_str()
}

/// `text` with the wanted keys forced to `command`, and without the retired ones. Other lines stay as they are.
pub fn updated(text: &str, wanted: &Wanted, command: Option<&str>) -> String {
    let new = wanted
        .keys
        .iter()
        .filter_map(|key| Some(format!("restrict,command=\"{}\" {}\n", command?, key.line)));
    let mut new: Vec<_> = new.collect();
    let mut lines = Vec::new();
    for line in text.split_inclusive('\n') {
        let is_named =
            |keys: &[Key]| role_of(line).is_some() && keys.iter().any(|key| key.is_in(line));
        match new.iter().position(|wanted| wanted == line) {
            Some(at) => lines.push(new.remove(at)),
            None if is_named(&wanted.retired) || (command.is_some() && is_named(&wanted.keys)) => {}
            None => lines.push(line.into()),
        }
    }
    let ends_mid_line = lines.last().is_some_and(|last| !last.ends_with('\n'));
    lines.concat()
        + if ends_mid_line && !new.is_empty() {
            "\n"
        } else {
            ""
        }
        + &new.concat()
}

/// Forcing a key that someone logs in with would shut them out. Gives a note for each retired key that stays.
pub fn check_unshared(path: &Path, text: &str, wanted: &Wanted) -> Result<Option<String>, String> {
    let is_unguarded = |key: &Key| {
        text.lines()
            .any(|line| key.is_in(line) && role_of(line).is_none())
    };
    if wanted.keys.iter().any(is_unguarded) {
        return Err(format!(
            "that key already logs in unguarded, by {}, and someone may depend on it: remove it there, or give the host a \
             key of its own with `corvid-admin host rotate`",
            path.display()
        ));
    }
    let stays = || {
        format!(
            "the old key still logs in unguarded, by {}: remove it there if nobody needs it",
            path.display()
        )
    };
    Ok(wanted.retired.iter().any(is_unguarded).then(stays))
}

/// A key that is in none of the files that this install looks after may still log in by another.
pub fn check_retired(text: &str, wanted: &Wanted) -> Result<(), String> {
    match wanted
        .retired
        .iter()
        .all(|key| text.lines().any(|line| key.is_in(line)))
    {
        true => Ok(()),
        false => Err(
            "the key to retire was not found: was it installed with root, or without, or by hand?"
                .into(),
        ),
    }
}
