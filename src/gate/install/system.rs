//! An install as root. The account's keys file is the whole state: sshd's block and the sudoers lines follow from it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::plan::{self, Plan, output};
use super::sshd::{Settings, Sshd};
use super::{Places, Wanted, keys, load_role};
use crate::gate::trusted;
use crate::sys::Account;

const GATE: &str = "/usr/bin/corvid-gate";
const FOLDER: &str = "/etc/corvid-ssh";
/// Marks an account that was made here, and so is nobody's own.
const COMMENT: &str = "corvid-ssh gate";
/// A comment in the keys file, followed by the command that every login is forced to.
const PASSWORD: &str = "# every login: ";

struct Install<'a> {
    wanted: &'a Wanted,
    user: &'a str,
    /// None until it is made.
    account: Option<Account>,
    places: Places,
    /// sshd's, for the account, before any change.
    settings: Settings,
    /// sshd's for an account that no block names, and so without our own block.
    general: Settings,
    plan: Plan,
}

pub fn run(wanted: &Wanted, user: &str) -> Result<(), String> {
    let sshd = Sshd::new(wanted.sshd_config.as_deref());
    sshd.check().map_err(|error| format!("{error}\nmend sshd's configuration first; nothing was changed"))?;
    let (places, account) = (Places { gate: GATE.into(), folder: FOLDER.into() }, Account::named(user).ok());
    let (settings, general) = (sshd.settings(user)?, sshd.settings("corvid-gate:nobody")?);
    let mut install = Install { wanted, user, account, places, settings, general, plan: Plan::default() };
    let before = plan::read(&install.keys_file())?.unwrap_or_default();
    let after = if wanted.role.is_some() { install.add(&before)? } else { install.remove(&before)? };
    let has_sudoers = install.set_sudoers(&after)?;
    let lines = install.sshd_lines(&after);
    install.plan.keep(&install.keys_file(), after, 0o644)?;
    let must_reload =
        sshd.set(&mut install.plan, user, &lines)? || (!lines.is_empty() && sshd.is_behind(user, &install.settings));

    let admins = ["root".into(), env::var("SUDO_USER").unwrap_or("root".into())];
    let of_admins = || {
        admins.iter().filter(|admin| *admin != user).map(|admin| sshd.settings(admin)).collect::<Result<Vec<_>, _>>()
    };
    let (admins_before, sudo_was_sound) = (of_admins()?, has_sudoers && output(&["visudo", "-c"], "").is_ok());
    let Install { plan, places, settings, .. } = install;
    plan.carry_out(wanted.dry_run, || {
        sshd.check()?;
        sudo_was_sound.then(|| output(&["visudo", "-c"], "")).transpose()?;
        wanted.role.iter().try_for_each(|(role, _)| trusted::read(&places.role(&role.name), 0).map(drop))?;
        if of_admins()? != admins_before {
            return Err(
                "the change would have altered how an admin logs in: see the Match blocks of sshd_config".into()
            );
        }
        let now = sshd.settings(user)?;
        match lines.iter().filter_map(|line| line.split_once(' ')).find(|(key, value)| now.get(key) != *value) {
            Some((key, _)) => {
                Err(format!("an earlier Match block of sshd_config sets {key} for {user}: exclude the account there"))
            }
            None => Ok(()),
        }
    })?;
    if must_reload && !wanted.dry_run { sshd.reload(&settings) } else { Ok(()) }
}

impl Install<'_> {
    fn keys_file(&self) -> PathBuf {
        self.places.folder.join("keys").join(self.user)
    }

    fn command(&self, role: &str) -> String {
        format!("{GATE} --role {}", self.places.role(role).display())
    }

    /// The account, if it was there before us and so may be someone's.
    fn inherited(&self) -> Option<&Account> {
        self.account.as_ref().filter(|account| account.comment != COMMENT)
    }

    /// The keys file as it is to be.
    fn add(&mut self, before: &str) -> Result<String, String> {
        let (wanted, role) = (self.wanted, self.wanted.role.as_ref().map_or("", |(role, _)| &role.name));
        let (has_other_keys, own_keys) = self.update_own_keys()?;
        keys::check_retired(&format!("{before}\n{own_keys}"), wanted)?;
        self.prepare_account(has_other_keys)?;
        self.places.add_files(&mut self.plan, wanted)?;
        let mut after = keys::updated(before, wanted, Some(&self.command(role)));
        if wanted.password {
            let others = after.split_inclusive('\n').filter(|line| !line.starts_with(PASSWORD));
            after = format!("{PASSWORD}{}\n{}", self.command(role), others.collect::<String>());
        }
        if after.contains(PASSWORD) && roles(&after).len() > 1 {
            return Err(format!(
                "a password login forces one role on all of {0}: use another account, or end that login with `corvid-gate uninstall --user {0}`",
                self.user
            ));
        }
        if after.is_empty() {
            return Err("give the login key with --key, or use --password".into());
        }
        if ["allowusers", "allowgroups"].iter().any(|key| !self.settings.get(key).is_empty()) {
            self.plan.notes.push(format!("sshd has AllowUsers or AllowGroups, which must cover {}", self.user));
        }
        Ok(after)
    }

    /// Takes retired keys out of the files that the account itself can edit. Gives whether anyone else may log in by a
    /// key, and those files' text.
    fn update_own_keys(&mut self) -> Result<(bool, String), String> {
        let (Some(account), mut all) = (self.inherited().cloned(), String::new()) else {
            return Ok(Default::default());
        };
        for name in self.own_keys_files() {
            let name = name.replace("%h", &account.home.to_string_lossy()).replace("%U", &account.uid.to_string());
            let path = account.home.join(name.replace("%u", self.user));
            let bytes = plan::unless_missing(&path, account.act(|| fs::read(&path)))?.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            self.plan.notes.extend(keys::check_unshared(&path, &text, self.wanted)?);
            match keys::updated(&text, self.wanted, None) {
                updated if updated == text => {}
                updated if text.as_bytes() == bytes => drop(self.plan.edit(&path, updated, Some(&account))?),
                _ => return Err(format!("{} is not UTF-8, so remove the old key from it yourself", path.display())),
            }
            all += &format!("{text}\n");
        }
        let elsewhere =
            ["authorizedkeyscommand", "trustedusercakeys"].iter().any(|key| self.settings.get(key) != "none");
        Ok((elsewhere || all.lines().any(|line| keys::is_key(line) && keys::role_of(line).is_none()), all))
    }

    fn own_keys_files(&self) -> Vec<String> {
        let named = self.general.get("authorizedkeysfile").split(' ').filter(|_| self.inherited().is_some());
        named.filter(|name| *name != "none" && Path::new(name) != self.keys_file()).map(String::from).collect()
    }

    /// An account that was there before is never changed.
    fn prepare_account(&mut self, has_other_keys: bool) -> Result<(), String> {
        let user = self.user;
        let Some(account) = self.account.clone() else {
            let groups =
                ["adm", "systemd-journal"].into_iter().filter(|group| output(&["getent", "group", group], "").is_ok());
            let groups = groups.collect::<Vec<_>>().join(",");
            // With `!` for a password, sshd without PAM would refuse keys too.
            self.plan.run(&["useradd", "-m", "-U", "-s", "/bin/sh", "-p", "*", "-G", &groups, "-c", COMMENT, user]);
            self.plan
                .notes
                .extend(self.wanted.password.then(|| format!("give the account its password: passwd {user}")));
            return Ok(());
        };
        let is_admin = || {
            let beside_ours =
                |rules: String| rules.lines().any(|rule| rule.trim_start().starts_with('(') && !rule.contains(GATE));
            env::var("SUDO_USER").is_ok_and(|admin| admin == user)
                || output(&["sudo", "-n", "-l", "-U", user], "").is_ok_and(beside_ours)
                || output(&["id", "-Gn", user], "")
                    .is_ok_and(|names| names.split_whitespace().any(|name| ["sudo", "wheel", "admin"].contains(&name)))
        };
        let is_locked =
            || output(&["getent", "shadow", user], "").is_ok_and(|entry| entry.starts_with(&format!("{user}:!")));
        let objection = match () {
            () if account.uid == 0 => "is root: name an ordinary account, and give the role sudo templates".into(),
            () if self.wanted.password && (has_other_keys || is_admin()) => {
                "is an admin's or may have other keys, and forcing its password login would shut them out: use a key, or another account".into()
            }
            () if account.shell.ends_with("/nologin") || account.shell.ends_with("/false") => {
                format!("has no shell for sshd to start the gate with: usermod -s /bin/sh {user}")
            }
            () if self.settings.get("usepam") != "yes" && is_locked() => {
                format!("is locked, so sshd refuses even a key: usermod -p '*' {user}")
            }
            () => {
                self.plan.notes.extend(shell_note(&account));
                return Ok(());
            }
        };
        Err(format!("nothing was changed, since the account {user} {objection}"))
    }

    /// Removes the roles that no other account has. The account and its record stay.
    fn remove(&mut self, before: &str) -> Result<String, String> {
        if before.contains(PASSWORD) && self.account.is_some() {
            self.plan.run(&["usermod", "-L", self.user]);
            self.plan.notes.push(format!(
                "its password would now give a shell, so it is locked; to undo that: usermod -U {}",
                self.user
            ));
        }
        let listed = |name| {
            fs::read_dir(self.places.folder.join(name)).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let others = listed("keys").filter(|path| *path != self.keys_file()).map(|path| plan::read(&path));
        let others: String = others.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        let mut unused: Vec<_> = roles(before).difference(&roles(&others)).map(|role| self.places.role(role)).collect();
        if !unused.is_empty() && listed("roles").all(|path| unused.contains(&path)) {
            unused.push(self.places.signers());
        }
        unused.iter().try_for_each(|path| self.plan.keep(path, String::new(), 0).map(drop))?;
        self.plan
            .notes
            .push(format!("the account, the gate's record in its home folder, and {GATE} are left as they are"));
        Ok(String::new())
    }

    /// True if the account has a line.
    fn set_sudoers(&mut self, keys: &str) -> Result<bool, String> {
        let (user, mut text) = (self.user, String::new());
        for name in roles(keys) {
            let uses_sudo = match &self.wanted.role {
                Some((role, _)) if role.name == name => role.uses_sudo(),
                _ => load_role(&self.places.role(name)).is_ok_and(|(role, _)| role.uses_sudo()),
            };
            text.extend(
                uses_sudo.then(|| format!("{user} ALL=(root) NOPASSWD: {} --root-for {user}\n", self.command(name))),
            );
        }
        let has_line = !text.is_empty();
        has_line.then(|| output(&["visudo", "-c", "-f", "-"], &text)).transpose()?;
        // sudo skips a file with a dot in its name.
        self.plan.keep(
            &Path::new("/etc/sudoers.d").join(format!("corvid-gate-{}", user.replace('.', "%"))),
            text,
            0o440,
        )?;
        Ok(has_line)
    }

    fn sshd_lines(&self, keys: &str) -> Vec<String> {
        let files = [self.keys_file().to_string_lossy().into()].into_iter().chain(self.own_keys_files());
        let mut lines = Vec::from_iter(
            (!keys.is_empty()).then(|| format!("AuthorizedKeysFile {}", files.collect::<Vec<_>>().join(" "))),
        );
        if let Some(command) = keys.lines().find_map(|line| line.strip_prefix(PASSWORD)) {
            lines.push(format!("ForceCommand {command}"));
            lines.extend(
                ["DisableForwarding yes", "PermitTTY no", "PermitUserRC no", "PermitTunnel no"].map(String::from),
            );
        }
        lines
    }
}

fn roles(keys: &str) -> BTreeSet<&str> {
    keys.lines().filter_map(keys::role_of).collect()
}

pub fn shell_note(account: &Account) -> Option<String> {
    let (shell, user) = (&account.shell, &account.name);
    (!shell.ends_with("/sh") && !shell.ends_with("/dash")).then(|| {
        format!(
            "{shell} reads a start-up file before the gate runs; if nobody works as {user}: usermod -s /bin/sh {user}"
        )
    })
}
