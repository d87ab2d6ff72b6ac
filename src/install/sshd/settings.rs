//! What `sshd -T` prints for one account.

use crate::os::wildcard_matches;

#[derive(PartialEq)]
pub struct Settings(pub(super) String);

impl Settings {
    pub fn get(&self, key: &str) -> &str {
        self.all(key).next().unwrap_or_default()
    }

    /// Fails if sshd would turn the account away wherever it came from. Who may log in is the
    /// admin's to say.
    pub fn check_admits(&self, user: &str, groups: &[String]) -> Result<(), String> {
        self.check_lists("Users", user, &[user.to_string()])?;
        self.check_lists("Groups", user, groups)
    }

    fn check_lists(&self, kind: &str, user: &str, names: &[String]) -> Result<(), String> {
        let covers = |pattern: &str| {
            names
                .iter()
                .any(|name| wildcard_matches(pattern, name.as_ref()))
        };

        let allow = format!("Allow{kind}");
        let allowed: Vec<_> = self.patterns(&allow).map(without_address).collect();
        if !allowed.is_empty() && !allowed.into_iter().any(covers) {
            return Err(format!(
                "sshd's {allow} leaves the account {user} out: add {} to it",
                names[0]
            ));
        }

        let deny = format!("Deny{kind}");
        if self.patterns(&deny).any(covers) {
            return Err(format!(
                "sshd's {deny} covers the account {user}: take it out there, or use another"
            ));
        }
        Ok(())
    }

    fn patterns(&self, key: &str) -> impl Iterator<Item = &str> {
        self.all(key).flat_map(str::split_whitespace)
    }

    /// The letter case of the keys differs between versions of OpenSSH.
    fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        let pairs = self.0.lines().filter_map(|line| line.split_once(' '));
        pairs
            .filter(move |(name, _)| name.eq_ignore_ascii_case(key))
            .map(|(_, value)| value)
    }
}

fn without_address(pattern: &str) -> &str {
    pattern.split_once('@').map_or(pattern, |(name, _)| name)
}
