//! An install as root. The account's keys file is the whole state: sshd's block and the sudoers lines follow from it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::daemon::{self, Daemon};
use super::plan::{self, Plan};
use super::programs::{is_installed, output};
use super::sshd::{Settings, Sshd};
use super::{Places, Wanted, keys, load_role};
use crate::gate::temp::TempDir;
use crate::gate::trusted;
use crate::os::{Account, atomic};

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

/// An install that has been worked out, and of which nothing has been done.
struct Planned<'a> {
    install: Install<'a>,
    sshd: Sshd,
    /// What the account's block is to set.
    lines: Vec<String>,
    must_reload: bool,
    /// sshd's settings for root and for whoever ran sudo, which must not change.
    admins: Vec<(String, Settings)>,
    /// The account has a sudoers line, and `visudo -c` passes without it.
    checks_sudoers: bool,
}

pub fn run(wanted: &Wanted, user: &str) -> Result<(), String> {
    let mut planned =
        Planned::new(wanted, user).map_err(|error| format!("{error}\nnothing was changed"))?;
    let plan = std::mem::take(&mut planned.install.plan);

    let mut has_reloaded = false;
    let result = plan.carry_out(wanted, || {
        planned.verify()?;
        has_reloaded = planned.must_reload;
        planned.reload()
    });

    // The running sshd must forget a block that has been taken back.
    if let Err(error) = &result
        && has_reloaded
        && let Err(again) = planned.reload()
    {
        return Err(format!("{error}\n{again}"));
    }
    result
}

impl<'a> Planned<'a> {
    fn new(wanted: &'a Wanted, user: &'a str) -> Result<Planned<'a>, String> {
        if wanted.role.is_some() {
            daemon::check_is_openssh()?;
        }
        let sshd = Sshd::new(wanted.sshd_config.as_deref());
        sshd.check()
            .map_err(|error| format!("{error}\nmend sshd's configuration first"))?;
        let mut install = Install {
            wanted,
            user,
            account: Account::named(user).ok(),
            places: Places {
                gate: GATE.into(),
                folder: FOLDER.into(),
            },
            settings: sshd.settings(user)?,
            general: sshd.settings("corvid-gate:nobody")?,
            plan: Plan::default(),
        };

        let before = plan::read(&install.keys_file())?.unwrap_or_default();
        let after = if wanted.role.is_some() {
            install.add(&before)?
        } else {
            install.remove(&before)?
        };
        let checks_sudoers = install.set_sudoers(&after)? && output(&["visudo", "-c"]).is_ok();
        let lines = install.sshd_lines(&after);
        install.plan.keep(&install.keys_file(), after, 0o644)?;

        let block_changes = sshd.set(&mut install.plan, user, &lines)?;
        let must_reload =
            block_changes || (!lines.is_empty() && sshd.is_behind(user, &install.settings));
        if must_reload && matches!(Daemon::find(&install.settings)?, Daemon::Absent) {
            install
                .plan
                .notes
                .push("no listening sshd was found: if one is running, reload it".into());
        }

        let mut admins = Vec::new();
        for admin in [
            "root".into(),
            env::var("SUDO_USER").unwrap_or("root".into()),
        ] {
            if admin != user {
                let settings = sshd.settings(&admin)?;
                admins.push((admin, settings));
            }
        }
        Ok(Planned {
            install,
            sshd,
            lines,
            must_reload,
            admins,
            checks_sudoers,
        })
    }

    /// Asks sshd and sudo what they make of the new files, before sshd is given them.
    fn verify(&self) -> Result<(), String> {
        let Install {
            wanted,
            user,
            places,
            ..
        } = &self.install;
        self.sshd.check()?;
        if self.checks_sudoers {
            output(&["visudo", "-c"])?;
        }
        if let Some((role, _)) = &wanted.role {
            trusted::read(&places.role(&role.name), 0)?;
        }

        for (admin, before) in &self.admins {
            if self.sshd.settings(admin)? != *before {
                return Err(format!(
                    "the change would alter how {admin} logs in: see the Match blocks of sshd_config"
                ));
            }
        }
        let now = self.sshd.settings(user)?;
        for (key, value) in self.lines.iter().filter_map(|line| line.split_once(' ')) {
            if now.get(key) != value {
                return Err(format!(
                    "an earlier Match block of sshd_config sets {key} for {user}: exclude the account there"
                ));
            }
        }
        Ok(())
    }

    fn reload(&self) -> Result<(), String> {
        if self.must_reload {
            Daemon::find(&self.install.settings)?.reload()
        } else {
            Ok(())
        }
    }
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
        self.account
            .as_ref()
            .filter(|account| account.comment != COMMENT)
    }

    /// The keys file as it is to be.
    fn add(&mut self, before: &str) -> Result<String, String> {
        let (wanted, role) = (
            self.wanted,
            self.wanted.role.as_ref().map_or("", |(role, _)| &role.name),
        );
        let (has_other_keys, own_keys) = self.update_own_keys()?;
        keys::check_retired(&format!("{before}\n{own_keys}"), wanted)?;
        self.prepare_account(has_other_keys)?;
        self.check_secret_is_unshared()?;
        let group = self
            .account
            .as_ref()
            .map_or(self.user.into(), |account| account.gid.to_string());
        self.places
            .add_files(&mut self.plan, wanted, Some(&group))?;

        let mut after = keys::updated(before, wanted, Some(&self.command(role)));
        if wanted.password {
            let others = after
                .split_inclusive('\n')
                .filter(|line| !line.starts_with(PASSWORD));
            after = format!(
                "{PASSWORD}{}\n{}",
                self.command(role),
                others.collect::<String>()
            );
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
        Ok(after)
    }

    /// A role that holds a secret can be read by one account only, so writing it must not shut another out.
    fn check_secret_is_unshared(&self) -> Result<(), String> {
        let Some((role, _)) = &self.wanted.role else {
            return Ok(());
        };

        if role.holds_a_secret() && roles(&self.keys_of_others()?).contains(role.name.as_str()) {
            return Err(format!(
                "the role {} has a secret in `env`, and another account here has that role too: move the secret to \
                 a file on the server, and name it under `credentials`",
                role.name
            ));
        }
        Ok(())
    }

    /// The keys files of every other account.
    fn keys_of_others(&self) -> Result<String, String> {
        let mut text = String::new();
        for path in self.files_in("keys") {
            if path != self.keys_file() {
                text.extend(plan::read(&path)?);
            }
        }
        Ok(text)
    }

    fn files_in(&self, folder: &str) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.places.folder.join(folder))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    }

    /// Takes retired keys out of the files that the account itself can edit. Gives whether anyone else may log in by a
    /// key, and those files' text.
    fn update_own_keys(&mut self) -> Result<(bool, String), String> {
        let (Some(account), mut all) = (self.inherited().cloned(), String::new()) else {
            return Ok(Default::default());
        };
        for name in self.own_keys_files() {
            let name = name
                .replace("%h", &account.home.to_string_lossy())
                .replace("%U", &account.uid.to_string());
            let path = account.home.join(name.replace("%u", self.user));
            let bytes = plan::unless_missing(&path, account.with_its_rights(|| fs::read(&path)))?
                .unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            self.plan
                .notes
                .extend(keys::check_unshared(&path, &text, self.wanted)?);
            match keys::updated(&text, self.wanted, None) {
                updated if updated == text => {}
                updated if text.as_bytes() == bytes => {
                    self.plan.edit(&path, updated, Some(&account))?;
                }
                _ => {
                    return Err(format!(
                        "{} is not UTF-8, so remove the old key from it yourself",
                        path.display()
                    ));
                }
            }
            all += &format!("{text}\n");
        }
        let elsewhere = ["authorizedkeyscommand", "trustedusercakeys"]
            .iter()
            .any(|key| self.settings.get(key) != "none");
        Ok((
            elsewhere
                || all
                    .lines()
                    .any(|line| keys::is_key(line) && keys::role_of(line).is_none()),
            all,
        ))
    }

    fn own_keys_files(&self) -> Vec<String> {
        let named = self
            .general
            .get("authorizedkeysfile")
            .split(' ')
            .filter(|_| self.inherited().is_some());
        named
            .filter(|name| *name != "none" && Path::new(name) != self.keys_file())
            .map(String::from)
            .collect()
    }

    /// An account that was there before is never changed.
    fn prepare_account(&mut self, has_other_keys: bool) -> Result<(), String> {
        let user = self.user;
        let Some(account) = self.account.clone() else {
            return self.make_account();
        };
        let groups: Vec<_> = output(&["id", "-Gn", user])?
            .split_whitespace()
            .map(String::from)
            .collect();

        let is_admin = || {
            let beside_ours = |rules: String| {
                rules
                    .lines()
                    .any(|rule| rule.trim_start().starts_with('(') && !rule.contains(GATE))
            };
            env::var("SUDO_USER").is_ok_and(|admin| admin == user)
                || output(&["sudo", "-n", "-l", "-U", user]).is_ok_and(beside_ours)
                || groups
                    .iter()
                    .any(|name| ["sudo", "wheel", "admin"].contains(&name.as_str()))
        };
        let is_locked = || {
            output(&["getent", "shadow", user])
                .is_ok_and(|entry| entry.starts_with(&format!("{user}:!")))
        };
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
                return self.settings.check_admits(user, &groups);
            }
        };
        Err(format!("the account {user} {objection}"))
    }

    fn make_account(&mut self) -> Result<(), String> {
        let user = self.user;
        if !is_installed("useradd")? {
            return Err(format!(
                "there is no account {user}, and no useradd to make it: install that (on Alpine, `apk add shadow`), or \
                 make the account yourself, and enrol again"
            ));
        }
        if self.wanted.password && self.wanted.awaits_proof {
            return Err(format!(
                "there is no account {user}, and a new one would have no password to prove: run `useradd -m -s /bin/sh \
                 {user}` and `passwd {user}` there, and enrol again"
            ));
        }

        let exists = |group: &&str| output(&["getent", "group", group]).is_ok();
        let log_groups: Vec<_> = ["adm", "systemd-journal"]
            .into_iter()
            .filter(exists)
            .collect();
        let groups: Vec<_> = [user]
            .iter()
            .chain(&log_groups)
            .map(|group| group.to_string())
            .collect();
        self.settings.check_admits(user, &groups)?;

        // The proof's login may still be closing when this is undone. A folder that was there before is not ours.
        let defaults = output(&["useradd", "-D"])?;
        let homes = defaults
            .lines()
            .find_map(|line| line.strip_prefix("HOME="))
            .unwrap_or("/home");
        let undo = [
            "userdel",
            if Path::new(homes).join(user).exists() {
                "-f"
            } else {
                "-fr"
            },
            user,
        ];

        // With `!` for a password, sshd without PAM would refuse keys too.
        let log_groups = log_groups.join(",");
        self.plan.run(
            &[
                "useradd",
                "-m",
                "-U",
                "-s",
                "/bin/sh",
                "-p",
                "*",
                "-G",
                &log_groups,
                "-c",
                COMMENT,
                user,
            ],
            &undo,
        );
        if self.wanted.password {
            self.plan
                .notes
                .push(format!("give the account its password: passwd {user}"));
        }
        Ok(())
    }

    /// Removes the roles that no other account has. The account and its record stay.
    fn remove(&mut self, before: &str) -> Result<String, String> {
        if before.contains(PASSWORD) && self.account.is_some() {
            // It is not unlocked again on a failure, since it may have been locked before.
            self.plan.run(&["usermod", "-L", self.user], &[]);
            self.plan.notes.push(format!(
                "its password would now give a shell, so it is locked; to undo that: usermod -U {}",
                self.user
            ));
        }
        let others = self.keys_of_others()?;
        let mut unused: Vec<_> = roles(before)
            .difference(&roles(&others))
            .map(|role| self.places.role(role))
            .collect();
        if !unused.is_empty() && self.files_in("roles").all(|path| unused.contains(&path)) {
            unused.extend([self.places.signers(), self.places.identity()]);
        }
        unused
            .iter()
            .try_for_each(|path| self.plan.keep(path, String::new(), 0).map(drop))?;
        self.plan.notes.push(format!(
            "the account, the gate's record in its home folder, and {GATE} are left as they are"
        ));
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
            text.extend(uses_sudo.then(|| {
                format!(
                    "{user} ALL=(root) NOPASSWD: {} --root-for {user}\n",
                    self.command(name)
                )
            }));
        }
        let has_line = !text.is_empty();
        if has_line {
            check_sudoers(&text)?;
        }
        // sudo skips a file with a dot in its name.
        self.plan.keep(
            &Path::new("/etc/sudoers.d").join(format!("corvid-gate-{}", user.replace('.', "%"))),
            text,
            0o440,
        )?;
        Ok(has_line)
    }

    fn sshd_lines(&self, keys: &str) -> Vec<String> {
        let files = [self.keys_file().to_string_lossy().into()]
            .into_iter()
            .chain(self.own_keys_files());
        let mut lines = Vec::from_iter(
            (!keys.is_empty())
                .then(|| format!("AuthorizedKeysFile {}", files.collect::<Vec<_>>().join(" "))),
        );
        if let Some(command) = keys.lines().find_map(|line| line.strip_prefix(PASSWORD)) {
            lines.push(format!("ForceCommand {command}"));
            lines.extend(
                [
                    "DisableForwarding yes",
                    "PermitTTY no",
                    "PermitUserRC no",
                    "PermitTunnel no",
                ]
                .map(String::from),
            );
        }
        lines
    }
}

/// One bad file in sudoers.d can break sudo for everyone, so it is tried elsewhere first. sudo-rs takes only a real file.
fn check_sudoers(text: &str) -> Result<(), String> {
    let root = Account::current().map_err(|error| error.to_string())?;
    let folder =
        TempDir::create(&root).ok_or("there is no room in /tmp to check the sudoers line")?;
    let draft = folder.path.join("sudoers");
    atomic::write(&draft, text.as_bytes(), 0o440).map_err(|error| error.to_string())?;
    output(&["visudo", "-c", "-f", &draft.to_string_lossy()]).map(drop)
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
