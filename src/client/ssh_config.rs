//! What stock ssh needs to go through the proxy: the proxy's host key, and lines of `ssh_config`.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;

use super::broker;
use crate::core::line::{quote, visible};
use crate::core::wire::Ending;
use crate::core::wire::agent::{Ask, Destination};
use crate::local::home;
use crate::os::{self, Draft, atomic};

/// The one name under which every host's proxy is known.
const ALIAS: &str = "corvid-ssh";

/// The key proves nothing, since ssh starts the proxy itself. It lasts only so that ssh does not ask.
pub fn host_key() -> Result<PrivateKey, Ending> {
    let path = folder()?.join("host_key");
    let load = || -> Result<_, Box<dyn std::error::Error>> {
        if !path.exists() {
            create_key(&path)?;
        }
        Ok(PrivateKey::from_openssh(fs::read(&path)?)?)
    };
    load().map_err(|error| {
        Ending::not_started(format!(
            "cannot use the proxy's host key {}: {error}",
            path.display()
        ))
    })
}

fn create_key(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let (key, mut draft) = (
        PrivateKey::from(Ed25519Keypair::from_seed(&os::random())),
        Draft::create(folder)?,
    );
    draft.file.write_all(
        key.to_openssh(LineEnding::LF)
            .map_err(io::Error::other)?
            .as_bytes(),
    )?;
    draft.file.sync_all()?;
    // Of the proxies that start at once, the first makes the key for all.
    draft
        .publish(path, false)
        .or_else(|error| if path.exists() { Ok(()) } else { Err(error) })
}

/// It is the agent's own, and so apart from the broker's folders.
fn folder() -> Result<PathBuf, Ending> {
    Ok(home::xdg("XDG_STATE_HOME", ".local/state")
        .map_err(Ending::not_started)?
        .join("corvid-ssh-proxy"))
}

/// `--ssh-config`.
pub fn include() -> Result<String, Ending> {
    let hosts = broker::look(Ask::List {
        host: None,
        program: None,
        tag: None,
    })?
    .hosts;
    if hosts.is_empty() {
        return Err(Ending::not_started(
            "this profile has no hosts: an operator can grant one with --agent",
        ));
    }
    let (known_hosts, key) = (folder()?.join("known_hosts"), host_key()?);
    let line = format!(
        "{ALIAS} {}\n",
        key.public_key().to_openssh().map_err(Ending::not_started)?
    );
    atomic::write(&known_hosts, line.as_bytes(), 0o644).map_err(Ending::not_started)?;
    let quoted = |path: &Path| quote(&path.to_string_lossy()).replace('%', "%%");
    let home = home::chosen().map_err(Ending::not_started)?;
    let setting = home
        .map(|home| format!("env CORVID_SSH_HOME={} ", quoted(&home)))
        .unwrap_or_default();
    let program = quoted(&std::env::current_exe().map_err(Ending::not_started)?);
    let known_hosts = format!("{:?}", known_hosts.to_string_lossy()).replace('%', "%%");
    let mut text =
        "# From `corvid-ssh --ssh-config`. Include it before any other Host line.\n".to_string();
    for host in hosts {
        let (name, port) = (&host.name, host.port);
        text += &format!(
            "\nHost {name}\n  ProxyCommand {setting}{program} --proxy {name} -p %p\n  User {:?}\n  Port {port}\n  \
             HostKeyAlias {ALIAS}\n  UserKnownHostsFile {known_hosts}\n  StrictHostKeyChecking yes\n  \
             Ciphers aes128-gcm@openssh.com\n",
            host.user
        );
    }
    Ok(text)
}

/// `-G`. As ssh's does, it answers for any name: git takes a failure to mean that ports are not understood.
pub fn settings(to: Destination) -> String {
    let known = broker::look(Ask::List {
        host: Some(to.clone()),
        program: None,
        tag: None,
    });
    let (address, user, port) = match known.ok().and_then(|mut known| known.hosts.pop()) {
        Some(host) => (host.address, Some(host.user), host.port),
        None => (to.host.clone(), to.user, to.port.unwrap_or(22)),
    };
    let lines = [
        ("host", Some(to.host)),
        ("user", user),
        ("hostname", Some(address)),
        ("port", Some(port.to_string())),
    ];
    lines
        .iter()
        .filter_map(|(key, value)| Some(format!("{key} {}\n", visible(value.as_ref()?))))
        .collect()
}
