//! Names in the policy, and this machine's accounts.

use nix::unistd::User;

/// For hosts, roles, profiles, tags and secrets. Such a name means only itself in a path.
pub fn check_name(name: &str) -> Result<String, String> {
    let is_valid = name.chars().all(is_of_a_name)
        && name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.eq_ignore_ascii_case("all");
    if is_valid {
        return Ok(name.into());
    }

    Err(format!(
        "`{name}` cannot be a name: use up to 64 letters, digits, . _ and -, starting with a \
         letter or digit, and not `all`"
    ))
}

pub(super) fn is_of_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

pub fn uid_of(user: &str) -> Option<u32> {
    match User::from_name(user) {
        Ok(Some(user)) => Some(user.uid.as_raw()),
        _ => user.parse().ok(),
    }
}

pub fn user_name(uid: u32) -> String {
    match User::from_uid(uid.into()) {
        Ok(Some(user)) => user.name,
        _ => uid.to_string(),
    }
}
