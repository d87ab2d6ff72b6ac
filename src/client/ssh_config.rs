//! What stock ssh needs to go through the proxy: the proxy's host key, and lines of `ssh_config`.

use std::env;
use std::error::Error;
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
use crate::core::wire::agent::{Ask, Destination, HostInfo};
use crate::local::home;
use crate::os::{self, Draft, atomic};

/// The one name under which every host's proxy is known.
const ALIAS: &str = "corvid-ssh";

/// `--ssh-config`.
pub fn include() -> Result<String, Ending> {
    let hosts = list_hosts(None)?;
    if hosts.is_empty() {
        return Err(Ending::not_started(
            "this profile has no hosts: an operator can grant one with --agent",
        ));
    }

    let known_hosts = write_known_hosts()?;
    let known_hosts = format!("{:?}", known_hosts.to_string_lossy()).replace('%', "%%");
    let program = own_command()?;

    let mut text =
        "# From `corvid-ssh --ssh-config`. Include it before any other Host line.\n".to_string();
    for host in hosts {
        let name = &host.name;
        text += &format!("\nHost {name}\n");
        text += &format!("  ProxyCommand {program} --proxy {name} -p %p\n");
        text += &format!("  User {:?}\n", host.user);
        text += &format!("  Port {}\n", host.port);
        text += &format!("  HostKeyAlias {ALIAS}\n");
        text += &format!("  UserKnownHostsFile {known_hosts}\n");
        text += "  StrictHostKeyChecking yes\n";
        text += "  Ciphers aes128-gcm@openssh.com\n";
    }
    Ok(text)
}

/// `-G`. As ssh's does, it answers for any name: git takes a failure to mean that ports are not
/// understood.
pub fn settings(to: Destination) -> String {
    let known = list_hosts(Some(to.clone())).unwrap_or_default().pop();
    let (address, user, port) = match known {
        Some(host) => (host.address, Some(host.user), host.port),
        None => (to.host.clone(), to.user, to.port.unwrap_or(22)),
    };

    let mut text = format!("host {}\n", visible(&to.host));
    if let Some(user) = user {
        text += &format!("user {}\n", visible(&user));
    }
    text + &format!("hostname {}\nport {port}\n", visible(&address))
}

fn list_hosts(host: Option<Destination>) -> Result<Vec<HostInfo>, Ending> {
    let listed = broker::look(Ask::List {
        host,
        program: None,
        tag: None,
    })?;
    Ok(listed.hosts)
}

fn write_known_hosts() -> Result<PathBuf, Ending> {
    let path = folder()?.join("known_hosts");
    let key = host_key()?
        .public_key()
        .to_openssh()
        .map_err(Ending::not_started)?;

    let line = format!("{ALIAS} {key}\n");
    atomic::write(&path, line.as_bytes(), 0o644).map_err(Ending::not_started)?;
    Ok(path)
}

/// What starts this program, with this broker, from a `ProxyCommand`.
fn own_command() -> Result<String, Ending> {
    let home = home::chosen().map_err(Ending::not_started)?;
    let program = quoted(&env::current_exe().map_err(Ending::not_started)?);

    match home {
        Some(home) => Ok(format!("env CORVID_SSH_HOME={} {program}", quoted(&home))),
        None => Ok(program),
    }
}

/// ssh expands `%` in a `ProxyCommand`, and then hands it to a shell.
fn quoted(path: &Path) -> String {
    quote(&path.to_string_lossy()).replace('%', "%%")
}

/// The key proves nothing, since ssh starts the proxy itself. It lasts so that ssh does not ask.
pub fn host_key() -> Result<PrivateKey, Ending> {
    let path = folder()?.join("host_key");
    load_key(&path).map_err(|error| {
        Ending::not_started(format!(
            "cannot use the proxy's host key {}: {error}",
            path.display()
        ))
    })
}

fn load_key(path: &Path) -> Result<PrivateKey, Box<dyn Error>> {
    if !path.exists() {
        create_key(path)?;
    }
    Ok(PrivateKey::from_openssh(fs::read(path)?)?)
}

fn create_key(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;

    let key = PrivateKey::from(Ed25519Keypair::from_seed(&os::random()));
    let text = key.to_openssh(LineEnding::LF).map_err(io::Error::other)?;
    let mut draft = Draft::create(folder)?;
    draft.file.write_all(text.as_bytes())?;
    draft.file.sync_all()?;

    match draft.publish(path, false) {
        // Of the proxies that start at once, the first makes the key for all.
        Err(_) if path.exists() => Ok(()),
        published => published,
    }
}

/// It is the agent's own, and so apart from the broker's folders.
fn folder() -> Result<PathBuf, Ending> {
    let state = home::xdg("XDG_STATE_HOME", ".local/state").map_err(Ending::not_started)?;
    Ok(state.join("corvid-ssh-proxy"))
}
