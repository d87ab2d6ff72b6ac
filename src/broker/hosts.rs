//! `host add`, `set`, `remove`, `test` and `list`.

use std::time::Instant;

use toml_edit::{DocumentMut, Item, Table};

use super::Broker;
use super::config::{Host, Policy, check_name};
use super::document;
use super::edit::{Change, normalised};
use super::pin::Pin;
use super::vault::{Kind, Login};
use crate::core::policy::Class;
use crate::core::wire::audit::hash;
use crate::core::wire::operator::{Credential, Done, Failure, HostSettings, HostView};

/// What a new host gets unless another is named.
pub const DEFAULT_ROLE: &str = "inspect";

impl Broker {
    pub(super) fn add_host(
        &self,
        name: &str,
        mut settings: HostSettings,
        confirmed_role: Option<String>,
    ) -> Result<Done, Failure> {
        if self.policy().host(&check_name(name)?).is_ok() {
            return Err(format!(
                "host {name} exists: change it with `corvid-admin host set`, or choose another name"
            )
            .into());
        }
        settings.role.get_or_insert_with(|| {
            if settings.allow.is_empty() {
                DEFAULT_ROLE
            } else {
                name
            }
            .into()
        });
        settings.credential.get_or_insert(Credential::Generate);
        let is_granted = !settings.grant_to.is_empty();
        let mut done = self.change_host(name, settings, confirmed_role, true)?;
        if done.confirm.is_none() {
            let policy = self.policy();
            let host = policy.host(name)?;
            done.messages.push(format!(
                "added {name}, pinned to {}, with role {}",
                host.target.pin, host.role.name
            ));
            done.messages.extend(self.server_steps(host)?);
            if !is_granted && policy.profiles.values().all(|profile| !profile.sees(host)) {
                done.messages.push(format!(
                    "no agent can see it yet: corvid-admin host set {name} --agent default"
                ));
            }
        }
        Ok(done)
    }

    fn server_steps(&self, host: &Host) -> Result<Vec<String>, Failure> {
        let (role, user, public) = (
            &host.role.name,
            &host.target.user,
            self.store.borrow().login(host)?.secret.public.clone(),
        );
        let server = host.target.pin.fingerprint();
        let forced = format!(
            "/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/{role}.toml --server {server}"
        );
        let copy = format!(
            "next: corvid-admin enrol {} --via ADMIN@{}\nor by hand on the server, copy {} to /etc/corvid-ssh/roles/{role}.toml",
            host.name,
            host.target.address,
            self.home.role_file(role).display()
        );
        let plain =
            "it has no gate, so only this broker judges its calls, and nothing confines them"
                .to_string();
        Ok(match (host.plain, public) {
            (true, Some(public)) => vec![
                plain,
                format!("add to {user}'s authorized_keys:\n  restrict {public}"),
            ],
            (true, None) => vec![plain],
            (false, Some(public)) => {
                vec![
                    copy,
                    format!(
                        "add to {user}'s authorized_keys:\n  restrict,command=\"{forced}\" {public}"
                    ),
                ]
            }
            (false, None) => vec![
                copy,
                format!(
                    "add to sshd_config:\n  Match User {user}\n    ForceCommand {forced}\n    DisableForwarding yes"
                ),
            ],
        })
    }

    pub(super) fn set_host(
        &self,
        name: &str,
        settings: HostSettings,
        confirmed_role: Option<String>,
    ) -> Result<Done, Failure> {
        let name = self.policy().host(name)?.name.clone();
        let mut done = self.change_host(&name, settings, confirmed_role, false)?;
        if done.confirm.is_none() {
            done.messages.push(format!("changed {name}"));
            done.messages
                .extend(self.store.borrow().login(self.policy().host(&name)?).err());
        }
        Ok(done)
    }

    fn change_host(
        &self,
        name: &str,
        mut settings: HostSettings,
        confirmed_role: Option<String>,
        is_new: bool,
    ) -> Result<Done, Failure> {
        let (policy, mut change) = (self.policy(), self.begin_change());
        if let Some(unknown) = settings
            .grant_to
            .iter()
            .chain(&settings.withdraw_from)
            .find(|name| !policy.profiles.contains_key(*name))
        {
            return Err(format!(
                "there is no agent profile `{unknown}`: make it with `corvid-admin agent add`"
            )
            .into());
        }
        settings.host_key = settings
            .host_key
            .map(|text| text.parse::<Pin>().map(|pin| pin.to_string()))
            .transpose()?;
        let mut role = match &settings.role {
            Some(role) => check_name(role)?,
            None => policy.host(name)?.role.name.clone(),
        };
        let mut done = self.bring_in_role(&mut change, &role, confirmed_role)?;
        if done.confirm.is_some() {
            return Ok(done);
        }

        if !(settings.allow.is_empty() && settings.read.is_empty() && settings.write.is_empty()) {
            role = self.role_to_widen(&mut change, name, role, &mut done)?;
            settings.role = Some(role.clone());
            self.edit_role(&mut change, &role, |document| {
                extend_role(document, &settings)
            })?;
            if !is_new {
                done.messages.push(format!(
                    "role {role} has changed: corvid-admin enrol {name} takes it to the server"
                ));
            }
        } else if !change.contents.files.roles.contains_key(&role) {
            let path = self.home.role_file(&role);
            return Err(format!(
                "there is no role `{role}`: write {}, or use --allow",
                path.display()
            )
            .into());
        }

        self.edit_config(&mut change, |document| {
            write_host(document, name, &settings, is_new)
        })?;
        if !settings.withdraw_from.is_empty() {
            check_withdrawn(
                &Policy::compile(&change.contents.files, &self.home)?,
                name,
                &settings.withdraw_from,
            )?;
        }
        if let Some(credential) = settings.credential {
            self.attach(&mut change, name, credential)?;
        }
        done.messages.extend(self.finish_change(change)?);
        Ok(done)
    }

    /// The role that may be widened for this host alone. If `role` is or may become another host's too, that is a copy.
    fn role_to_widen(
        &self,
        change: &mut Change,
        host: &str,
        role: String,
        done: &mut Done,
    ) -> Result<String, Failure> {
        let policy = self.policy();
        let roles = &mut change.contents.files.roles;

        if !roles.contains_key(&role) {
            // A new name for a host that is in use starts from what the host has, so that nothing stops working.
            if let Ok(present) = policy.host(host) {
                roles.insert(role.clone(), roles[&present.role.name].clone());
                done.messages.push(format!(
                    "role {role} starts as a copy of {}",
                    present.role.name
                ));
            }
            return Ok(role);
        }

        let is_shared = policy
            .hosts
            .values()
            .any(|other| other.role.name == role && other.name != host);
        if !is_shared && role != DEFAULT_ROLE {
            return Ok(role);
        }

        let is_free =
            |name: &String| !roles.contains_key(name) && !self.home.role_file(name).exists();
        let mut names = [host.to_string()]
            .into_iter()
            .chain((2..).map(|number| format!("{host}-{number}")));
        let own = names.find(is_free).unwrap_or_default();
        roles.insert(own.clone(), roles[&role].clone());
        done.messages.push(format!(
            "{host} now has its own role {own}, a copy of {role}, which stays as it was"
        ));
        Ok(own)
    }

    /// A role that has never been applied comes in with the first host to name it, once the operator has seen it.
    fn bring_in_role(
        &self,
        change: &mut Change,
        role: &str,
        confirmed: Option<String>,
    ) -> Result<Done, Failure> {
        let path = self.home.role_file(role);
        let on_disk =
            crate::local::home::read_file(&path).map(|text| text.map(|text| normalised(&text)));
        if let Some(applied) = change.contents.files.roles.get(role) {
            let note = format!(
                "{} has edits that are not applied, and they still are not: see corvid-admin apply",
                path.display()
            );
            return Ok(if on_disk.ok().flatten().as_ref() == Some(applied) {
                Done::default()
            } else {
                Done::saying(note)
            });
        }
        let Some(text) = on_disk? else {
            return Ok(Done::default());
        };
        let digest = hash(text.as_bytes());
        let shown = super::apply::diff("applied", &format!("roles/{role}.toml"), "", &text);
        change.contents.files.roles.insert(role.into(), text);
        Policy::compile(&change.contents.files, &self.home)?;
        Ok(if confirmed.as_ref() == Some(&digest) {
            Done::default()
        } else {
            Done {
                messages: vec![shown],
                confirm: Some(digest),
            }
        })
    }

    fn attach(
        &self,
        change: &mut Change,
        name: &str,
        credential: Credential,
    ) -> Result<(), Failure> {
        let target = Policy::compile(&change.contents.files, &self.home)?
            .host(name)?
            .target
            .clone();
        let (logins, shared) = (&mut change.contents.logins, &change.contents.shared);
        let (secret, shared) = match credential {
            Credential::Keep => {
                let present = logins
                    .get(&name.to_lowercase())
                    .ok_or("this host has no credential to keep")?;
                (present.secret.clone(), present.shared.clone())
            }
            Credential::Named(name) => {
                let missing =
                    || format!("there is no credential `{name}`: see corvid-admin credential list");
                (shared.get(&name).ok_or_else(missing)?.clone(), Some(name))
            }
            new => (self.seal_credential(new, name)?, None),
        };
        logins.insert(
            name.to_lowercase(),
            Login {
                secret,
                shared,
                target: Some(target),
            },
        );
        Ok(())
    }

    pub(super) fn remove_host(&self, name: &str) -> Result<Done, Failure> {
        let (name, mut change) = (self.policy().host(name)?.name.clone(), self.begin_change());
        self.edit_config(&mut change, |document| {
            document::remove_member(document, "hosts", &name)?;
            let agents = document::section(document, "agents")?
                .iter_mut()
                .filter_map(|(_, agent)| agent.as_table_like_mut());
            agents.for_each(|agent| document::remove_from_list(agent, "hosts", &name));
            Ok(())
        })?;
        self.finish_change(change)?;
        Ok(Done::saying(format!(
            "removed {name} and its secrets from the vault; remove its login from the server too"
        )))
    }

    /// Connects, checks the pin and logs in. It opens no session, so nothing runs.
    pub(super) async fn test_host(&self, name: &str) -> Result<Done, Failure> {
        let (host, began) = (self.policy().host(name)?.clone(), Instant::now());
        let connection = self
            .within_connect_timeout(self.log_in(&host))
            .await
            .map_err(|failed| failed.message)?;
        let login = began.elapsed();
        let ping = tokio::time::timeout(
            self.policy().connect_timeout,
            super::connect::ping(&connection),
        );
        self.pool.note_latency(host.name.clone(), ping.await??);
        let latency = self.pool.latency_ms(&host).unwrap_or_default();
        connection
            .disconnect(russh::Disconnect::ByApplication, "", "")
            .await?;
        let (user, login) = (&host.target.user, login.as_millis());
        Ok(Done::saying(format!(
            "{}: the pin matches, logged in as {user} in {login} ms, latency {latency:.1} ms",
            host.name
        )))
    }

    pub(super) fn host_views(&self) -> Vec<HostView> {
        let store = self.store.borrow();
        let view = |(key, host): (&String, &std::rc::Rc<Host>)| {
            let (login, link) = (&store.contents.logins[key], self.pool.open_link(host));
            let credential = match login.secret.kind {
                _ if login.target.is_none() => "detached",
                Kind::Password => "password",
                Kind::GeneratedKey | Kind::ImportedKey => "key",
            };
            HostView {
                info: self.info(host),
                host_key: host.target.pin.to_string(),
                agents: store
                    .policy
                    .profiles
                    .values()
                    .filter(|profile| profile.sees(host))
                    .map(|profile| profile.name.clone())
                    .collect(),
                disabled: host.disabled,
                credential: login
                    .shared
                    .clone()
                    .filter(|_| login.target.is_some())
                    .unwrap_or(credential.into()),
                jump: host.jump.clone(),
                public_key: login.secret.public.clone(),
                connected: link.is_some(),
                latency_ms: self.pool.latency_ms(host),
                landlock_abi: link
                    .as_ref()
                    .filter(|_| !host.plain)
                    .map(|link| link.hello.landlock_abi),
                role_drift: link.and_then(|link| {
                    link.role_digest
                        .borrow()
                        .as_ref()
                        .map(|digest| *digest != host.role.digest())
                }),
            }
        };
        store.policy.hosts.iter().map(view).collect()
    }
}

/// A profile may have a host by a tag or by `*`, which taking the host's name away does not change.
fn check_withdrawn(policy: &Policy, name: &str, profiles: &[String]) -> Result<(), String> {
    let host = policy.host(name)?;
    for profile in profiles
        .iter()
        .filter_map(|profile| policy.profiles.get(profile))
    {
        if profile.sees(host) {
            return Err(format!(
                "profile {} would still have {name} by a tag or by `*`, so nothing was changed: remove the tag from \
                 the host, or change that profile's `hosts` in corvid.toml",
                profile.name
            ));
        }
    }
    Ok(())
}

pub fn write_host(
    document: &mut DocumentMut,
    name: &str,
    settings: &HostSettings,
    is_new: bool,
) -> Result<(), String> {
    if is_new
        && document::section(document, "hosts")?
            .insert(name, Item::Table(Table::new()))
            .is_some()
    {
        return Err(format!(
            "corvid.toml already has a host {name} that is not applied: run `corvid-admin apply`, or remove it there"
        ));
    }
    // An edit that waits in the file may have removed the host, or a profile.
    let Some(host) = document::member(document, "hosts", name) else {
        return Ok(());
    };
    settings
        .address
        .iter()
        .for_each(|address| document::set(host, "address", address));
    settings
        .port
        .iter()
        .for_each(|&port| document::set(host, "port", i64::from(port)));
    let safety = settings.safety.map(|safety| safety.to_string());
    let texts = [
        ("user", &settings.user),
        ("host_key", &settings.host_key),
        ("role", &settings.role),
        ("label", &settings.label),
        ("safety", &safety),
    ];
    texts
        .into_iter()
        .filter_map(|(key, text)| Some((key, text.as_ref()?)))
        .for_each(|(key, text)| document::set(host, key, text));
    if settings.label.as_deref() == Some("") {
        document::unset(host, "label");
    }
    settings
        .tags
        .iter()
        .for_each(|tags| document::set_list(host, "tags", tags));
    settings
        .disabled
        .iter()
        .for_each(|&disabled| document::set(host, "disabled", disabled));
    settings
        .plain
        .iter()
        .for_each(|&plain| document::set(host, "plain", plain));
    match settings.jump.as_deref() {
        Some("") => document::unset(host, "jump"),
        Some(jump) => document::set(host, "jump", jump),
        None => {}
    }
    match &settings.credential {
        Some(Credential::Named(shared)) => document::set(host, "credential", shared),
        Some(Credential::Keep) | None => {}
        Some(_) => document::unset(host, "credential"),
    }
    for agent in &settings.grant_to {
        document::member(document, "agents", agent)
            .into_iter()
            .for_each(|agent| document::add_to_list(agent, "hosts", name));
    }
    for agent in &settings.withdraw_from {
        document::member(document, "agents", agent)
            .into_iter()
            .for_each(|agent| document::remove_from_list(agent, "hosts", name));
    }
    Ok(())
}

pub fn extend_role(document: &mut DocumentMut, settings: &HostSettings) -> Result<(), String> {
    settings
        .read
        .iter()
        .for_each(|root| document::add_to_list(document.as_table_mut(), "read", root));
    settings
        .write
        .iter()
        .for_each(|root| document::add_to_list(document.as_table_mut(), "write", root));
    settings.allow.iter().try_for_each(|(run, class)| {
        let class = if run.starts_with("sudo ") {
            Class::Admin
        } else {
            *class
        };
        add_command(
            document,
            Table::from_iter([("run", run.clone()), ("class", class.to_string())]),
        )
    })
}

/// It is named after its program.
pub fn add_command(role: &mut DocumentMut, template: Table) -> Result<(), String> {
    let (commands, run) = (
        document::section(role, "commands")?,
        template
            .get("run")
            .and_then(Item::as_str)
            .unwrap_or_default(),
    );
    let program = run
        .split_whitespace()
        .find(|&word| word != "sudo")
        .and_then(|word| word.rsplit('/').next());
    let stem = program
        .unwrap_or("command")
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let mut names = [stem.clone()]
        .into_iter()
        .chain((2..).map(|n| format!("{stem}-{n}")));
    commands.insert(
        &names
            .find(|name| !commands.contains_key(name))
            .unwrap_or_default(),
        Item::Table(template),
    );
    Ok(())
}
