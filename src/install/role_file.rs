//! A role's file, and the names that a role or an account may have.

use std::fs;
use std::path::Path;

use super::files;
use crate::core::policy::{MAX_FILE, Role, Source};

/// A role with the very text that it was parsed from, which is what gets installed.
pub struct RoleFile {
    pub role: Role,
    pub text: String,
}

impl RoleFile {
    pub fn load(path: &Path) -> Result<RoleFile, String> {
        let unusable = || {
            format!(
                "{} is not a plain file of at most {MAX_FILE} bytes",
                path.display()
            )
        };

        let found = fs::metadata(path).map_err(|_| unusable())?;
        if !found.is_file() || found.len() > MAX_FILE {
            return Err(unusable());
        }
        let text = files::read(path)?.ok_or_else(unusable)?;

        let name = check_name(&path.file_stem().unwrap_or_default().to_string_lossy())?;
        let shown = path.to_string_lossy();
        let source = Source::new(&shown, &text);
        let role = Role::parse(&name, source).map_err(|error| error.to_string())?;
        Ok(RoleFile { role, text })
    }
}

/// Such a name means only itself in a path, in sshd's configuration and in sudoers.
pub fn check_name(name: &str) -> Result<String, String> {
    let is_literal = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    // A leading dash would be an option, and a leading dot could be `..`.
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    // In sudoers, ALL is everyone.
    let is_reserved = name == "ALL";

    if !is_literal || !starts_well || is_reserved || name.len() > 64 {
        return Err(format!(
            "`{name}` cannot be used as a name here: use letters, digits, . _ and -"
        ));
    }
    Ok(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_mean_nothing_but_itself() {
        for name in ["agent", "_a", "web.2-b", "all"] {
            assert_eq!(check_name(name).as_deref(), Ok(name));
        }
        for name in [
            "",
            "ALL",
            "-a",
            "..",
            "a/b",
            "a b",
            "a,b",
            "%a",
            "a*",
            &"a".repeat(65),
        ] {
            assert!(check_name(name).is_err(), "{name}");
        }
    }
}
