//! `corvid-admin host`.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::broker::Broker;
use super::cli::{
    CredentialArguments, CredentialCommand, HostCommand, PinArguments, SettingArguments,
};
use super::terminal::{self, say, show};
use crate::core::wire::operator::{Credential, Done, Failure, HostSettings, HostView, Request};
use crate::local::home::Home;

pub fn run(home: &Home, command: HostCommand) -> Result<(), Failure> {
    let broker = &mut Broker::reach(home)?;
    match command {
        HostCommand::Add {
            name,
            destination,
            pin,
            settings,
            credential,
        } => {
            let (user, address, port) = parse_destination(&destination)?;
            let user = user.ok_or("name the account on the server: USER@ADDRESS")?;
            let host_key = Some(choose_pin(
                broker,
                pin,
                (&address, port.unwrap_or(22), settings.jump.clone()),
                true,
            )?);
            let settings = HostSettings {
                user: Some(user),
                address: Some(address),
                port,
                host_key,
                ..settings.into()
            };
            change(
                broker,
                HostSettings {
                    credential: credential.read()?,
                    ..settings
                },
                |settings, confirmed_role| Request::HostAdd {
                    name: name.clone(),
                    settings,
                    confirmed_role,
                },
            )
        }
        HostCommand::Set {
            name,
            destination,
            address,
            port,
            user,
            no_agent,
            disable,
            enable,
            settings,
            credential,
        } => {
            let parsed = destination
                .map(|text| parse_destination(&text))
                .transpose()?;
            let (user, address, port) = parsed
                .map_or((user, address, port), |(user, address, port)| {
                    (user, Some(address), port)
                });
            let disabled = (disable || enable).then_some(disable);
            let settings = HostSettings {
                user,
                address,
                port,
                withdraw_from: no_agent,
                disabled,
                ..settings.into()
            };
            change(
                broker,
                HostSettings {
                    credential: credential.read()?,
                    ..settings
                },
                |settings, confirmed_role| Request::HostSet {
                    name: name.clone(),
                    settings,
                    confirmed_role,
                },
            )
        }
        HostCommand::Repin {
            name,
            pin,
            mut credential,
        } => {
            let host = find(broker, &name)?;
            say(format!("pinned until now: {}", host.host_key))?;
            let host_key = Some(choose_pin(
                broker,
                pin,
                (&host.info.address, host.info.port, host.jump),
                false,
            )?);
            if !credential.is_given() {
                credential.keep_credential =
                    terminal::confirm("Use the same credential with the new key?")?;
            }
            let settings = HostSettings {
                host_key,
                ..HostSettings::default()
            };
            change(
                broker,
                HostSettings {
                    credential: credential.read()?,
                    ..settings
                },
                |settings, confirmed_role| Request::HostSet {
                    name: name.clone(),
                    settings,
                    confirmed_role,
                },
            )
        }
        HostCommand::Import {
            names,
            config,
            with_keys,
            settings,
            credential,
        } => {
            let settings = HostSettings {
                credential: credential.read()?,
                ..settings.into()
            };
            super::import::run(broker, names, config, with_keys, settings)
        }
        HostCommand::List { json: true } => {
            terminal::json(&broker.ask::<Vec<HostView>>(&Request::HostList)?)
        }
        HostCommand::List { json: false } => {
            table(&broker.ask::<Vec<HostView>>(&Request::HostList)?)
        }
        HostCommand::Remove { name } => show(broker.ask(&Request::HostRemove { name })?),
        HostCommand::Test { name } => show(broker.ask(&Request::HostTest { name })?),
        HostCommand::Rotate { name, route } => super::enrol::rotate(broker, &name, &route),
        HostCommand::Key { name } => say(find(broker, &name)?
            .public_key
            .ok_or_else(|| format!("{name} logs in with a password"))?),
    }
}

pub fn credential(home: &Home, command: CredentialCommand) -> Result<(), Failure> {
    let broker = &mut Broker::reach(home)?;
    match command {
        CredentialCommand::Add { name, credential } => {
            let settings = HostSettings {
                credential: credential.read()?,
                ..HostSettings::default()
            };
            change(broker, settings, |settings, _| Request::CredentialAdd {
                name: name.clone(),
                credential: settings.credential.unwrap_or(Credential::Generate),
            })
        }
        CredentialCommand::Remove { name } => {
            show(broker.ask(&Request::CredentialRemove { name })?)
        }
        CredentialCommand::List => {
            let saved: std::collections::BTreeMap<String, Option<String>> =
                broker.ask(&Request::CredentialList)?;
            terminal::table(
                &saved
                    .into_iter()
                    .map(|(name, public)| vec![name, public.unwrap_or("(a password)".into())])
                    .collect::<Vec<_>>(),
            )
        }
    }
}

pub fn table(hosts: &[HostView]) -> Result<(), Failure> {
    if hosts.is_empty() {
        return say("no hosts yet: corvid-admin host add NAME USER@ADDRESS --agent default");
    }
    let row = |host: &HostView| {
        let (info, abi) = (&host.info, host.landlock_abi.unwrap_or(0));
        let state = match (host.disabled, host.connected, host.role_drift) {
            (true, ..) => "disabled".into(),
            (_, connected, _) if info.plain => {
                format!(
                    "no gate, {}",
                    if connected {
                        "connected"
                    } else {
                        "not connected"
                    }
                )
            }
            (_, true, Some(true)) => "linked, but the server's role differs".into(),
            (_, true, _) => format!("linked, Landlock ABI {abi}"),
            _ => "no link".into(),
        };
        let place = format!("{}@{}:{}", info.user, info.address, info.port);
        vec![
            info.name.clone(),
            place,
            info.role.clone(),
            info.safety.clone(),
            host.credential.clone(),
            host.agents.join(","),
            info.tags.join(","),
            state,
        ]
    };
    let heading = [
        "HOST",
        "ADDRESS",
        "ROLE",
        "SAFETY",
        "CREDENTIAL",
        "AGENTS",
        "TAGS",
        "STATE",
    ]
    .map(String::from)
    .to_vec();
    terminal::table(
        &[heading]
            .into_iter()
            .chain(hosts.iter().map(row))
            .collect::<Vec<_>>(),
    )
}

/// The hosts that `targets` names, or all.
pub fn select(broker: &mut Broker, targets: Option<&str>) -> Result<Vec<HostView>, Failure> {
    let mut hosts: Vec<HostView> = broker.ask(&Request::HostList)?;
    let Some(targets) = targets.map(|targets| targets.split(',').map(str::trim)) else {
        return Ok(hosts);
    };
    let names = |target: &str, HostView { info, .. }: &HostView| match target.strip_prefix("tag:") {
        Some(wanted) => info.tags.iter().any(|tag| tag.eq_ignore_ascii_case(wanted)),
        None => target == "all" || info.name.eq_ignore_ascii_case(target),
    };
    if let Some(target) = targets
        .clone()
        .find(|target| !hosts.iter().any(|host| names(target, host)))
    {
        return Err(format!("there is no host `{target}`: see corvid-admin host list").into());
    }
    hosts.retain(|host| targets.clone().any(|target| names(target, host)));
    Ok(hosts)
}

pub fn find(broker: &mut Broker, name: &str) -> Result<HostView, Failure> {
    among(broker.ask(&Request::HostList)?, name)
}

pub fn among(hosts: Vec<HostView>, name: &str) -> Result<HostView, Failure> {
    let found = hosts
        .into_iter()
        .find(|host| host.info.name.eq_ignore_ascii_case(name));
    Ok(found.ok_or_else(|| format!("there is no host `{name}`: see corvid-admin host list"))?)
}

/// Sends a change, and supplies what the broker finds missing: a key's passphrase, or a look at a new role.
pub fn change(
    broker: &mut Broker,
    mut settings: HostSettings,
    request: impl Fn(HostSettings, Option<String>) -> Request,
) -> Result<(), Failure> {
    let mut confirmed = None;
    loop {
        match (
            broker.ask::<Done>(&request(settings.clone(), confirmed.clone())),
            &mut settings.credential,
        ) {
            (Err(Failure::KeyNeedsPassphrase), Some(Credential::Key { passphrase, .. }))
                if terminal::is_interactive() =>
            {
                *passphrase = Some(terminal::secret(None, "The key's passphrase: ")?);
            }
            (
                Ok(Done {
                    messages,
                    confirm: Some(digest),
                }),
                _,
            ) if confirmed.is_none() => {
                messages.into_iter().try_for_each(say)?;
                if terminal::is_interactive() && !terminal::confirm("This role is new. Apply it?")?
                {
                    return Err("nothing was changed".into());
                }
                confirmed = Some(digest);
            }
            (
                Ok(Done {
                    confirm: Some(_), ..
                }),
                _,
            ) => {
                return Err(
                    "the role's file changed after it was shown, so nothing was changed".into(),
                );
            }
            (done, _) => return show(done?),
        }
    }
}

pub fn parse_destination(text: &str) -> Result<(Option<String>, String, Option<u16>), Failure> {
    let text = text.strip_prefix("ssh://").unwrap_or(text);
    let (user, place) = text
        .rsplit_once('@')
        .map_or((None, text), |(user, place)| (Some(user.into()), place));
    let split = place
        .rsplit_once(':')
        .filter(|(address, _)| !address.contains(':') || address.ends_with(']'));
    let (address, port) = split.map_or((place, None), |(address, port)| (address, Some(port)));
    let port = port
        .map(|port| {
            port.parse()
                .map_err(|_| format!("`{port}` is not a port: write USER@ADDRESS:PORT"))
        })
        .transpose()?;
    Ok((
        user,
        address.trim_matches(['[', ']']).to_ascii_lowercase(),
        port,
    ))
}

/// A key is never trusted just because the server showed it.
fn choose_pin(
    broker: &mut Broker,
    pin: PinArguments,
    (address, port, jump): (&str, u16, Option<String>),
    try_own_file: bool,
) -> Result<String, Failure> {
    if let Some(given) = pin.host_key {
        return Ok(given);
    }
    let invoker = super::system::invoker()?;
    let home = std::env::home_dir()
        .filter(|_| invoker.uid == nix::unistd::geteuid().as_raw())
        .unwrap_or(invoker.home);
    let file = pin
        .known_hosts
        .clone()
        .or(Some(home.join(".ssh/known_hosts")).filter(|file| try_own_file && file.exists()));
    if let Some(file) = file {
        match known_key(&file, address, port)? {
            Some(key) => {
                return say(format!("the host key is taken from {}", file.display())).map(|()| key);
            }
            None if pin.known_hosts.is_some() => {
                return Err(format!(
                    "{} has no usable key for {address} port {port}",
                    file.display()
                )
                .into());
            }
            None => {}
        }
    }
    let presented: String = broker.ask(&Request::Probe {
        address: address.into(),
        port,
        jump: jump.filter(|jump| !jump.is_empty()),
    })?;
    let check = "compare it with what `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` prints on the server";
    if !terminal::is_interactive() {
        return Err(format!(
            "{address} presents {presented}: {check}, then give it with --host-key"
        )
        .into());
    }
    say(format!("{address} presents {presented}\n{check}"))?;
    if terminal::confirm("Pin this key?")? {
        Ok(presented)
    } else {
        Err("nothing was changed".into())
    }
}

/// ssh-keygen does the look-up, so that hashed names, patterns and markers mean what they mean to ssh.
pub fn known_key(file: &Path, address: &str, port: u16) -> Result<Option<String>, Failure> {
    let name = if port == 22 {
        address.into()
    } else {
        format!("[{address}]:{port}")
    };
    let text = fs::read_to_string(file)
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let (input, mut feed) = io::pipe()?;
    std::thread::spawn(move || {
        io::Write::write_all(&mut feed, text.trim_start_matches('\u{feff}').as_bytes())
    });
    let found = Command::new("ssh-keygen")
        .args(["-F", &name, "-f", "/dev/stdin"])
        .stdin(input)
        .output();
    let found = found.map_err(|error| {
        format!(
            "cannot run ssh-keygen to read {} ({error}): use --host-key",
            file.display()
        )
    })?;
    let found = String::from_utf8_lossy(&found.stdout);
    let lines: Vec<Vec<_>> = found
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    let is_revoked = |key| {
        lines
            .iter()
            .any(|words| words.first() == Some(&"@revoked") && words.contains(&key))
    };
    let usable = lines.iter().filter_map(|words| match words[..] {
        [names, kind, key, ..] if !names.starts_with(['#', '@']) && !is_revoked(key) => Some((
            ["ssh-ed25519", "ecdsa-sha2-", "ssh-rsa"]
                .iter()
                .position(|known| kind.starts_with(known))?,
            format!("{kind} {key}"),
        )),
        _ => None,
    });
    Ok(usable.min_by_key(|(rank, _)| *rank).map(|(_, key)| key))
}

impl From<SettingArguments> for HostSettings {
    fn from(
        SettingArguments {
            role,
            agent,
            label,
            tag,
            safety,
            plain,
            gated,
            jump,
            allow,
            class,
            read,
            write,
        }: SettingArguments,
    ) -> Self {
        let allow = allow
            .into_iter()
            .map(|template| (template, class))
            .collect();
        let tags = tag.map(|tags| tags.into_iter().filter(|tag| !tag.is_empty()).collect());
        HostSettings {
            role,
            grant_to: agent,
            label,
            tags,
            safety,
            plain: (plain || gated).then_some(plain),
            jump,
            allow,
            read,
            write,
            ..HostSettings::default()
        }
    }
}

impl CredentialArguments {
    fn is_given(&self) -> bool {
        self.key_file.is_some()
            || self.password_env.is_some()
            || self.ask_password
            || self.generate_key
            || self.keep_credential
            || self.shared.is_some()
    }

    fn read(self) -> Result<Option<Credential>, Failure> {
        if let Some(path) = &self.key_file {
            let text = if path == Path::new("-") {
                terminal::read_limited(io::stdin())
            } else {
                fs::File::open(path).and_then(terminal::read_limited)
            };
            let text = text
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?
                .into();
            let passphrase = self
                .key_passphrase_env
                .map(|name| terminal::secret(Some(&name), ""))
                .transpose()?;
            return Ok(Some(Credential::Key { text, passphrase }));
        }
        if self.ask_password || self.password_env.is_some() {
            return Ok(Some(Credential::Password(terminal::secret(
                self.password_env.as_deref(),
                "The server's password: ",
            )?)));
        }
        Ok(self
            .shared
            .map(Credential::Named)
            .or(self.generate_key.then_some(Credential::Generate))
            .or(self.keep_credential.then_some(Credential::Keep)))
    }
}
