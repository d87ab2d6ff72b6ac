//! What `launch` covers, so that an agent cannot reach it.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use super::exposure::{self, runtime_folder, unique};
use crate::local::home::{Home, variable};
use crate::local::passphrase::{NEW_PASSPHRASE_FILE, PASSPHRASE_FILE};
use crate::os::Account;

/// Each exists, and none is inside another.
pub fn hidden(home: &Home, account: &Account) -> Vec<PathBuf> {
    let mut paths = our_secrets(home, account);
    paths.extend(ways_to_servers(account));
    paths.extend(ways_to_start_programs(account));

    let mut paths = unique(paths);
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

fn our_secrets(home: &Home, account: &Account) -> Vec<PathBuf> {
    let mut paths = vec![
        home.config.clone(),
        home.state.clone(),
        home.sockets.clone(),
        // A user's units keep their credentials here in the clear, from whenever they start.
        made(runtime_folder(account.uid).join("credentials")),
    ];
    for name in [PASSPHRASE_FILE, NEW_PASSPHRASE_FILE] {
        if let Some(file) = variable(name) {
            paths.push(file);
        }
    }
    paths
}

fn ways_to_servers(account: &Account) -> Vec<PathBuf> {
    let mut homes = vec![account.home.clone()];
    if let Some(home) = variable("HOME") {
        homes.push(home);
    }

    let mut paths = exposure::sockets(account);
    for home in unique(homes) {
        // If there were none, the agent could make one for the operator's own ssh to read.
        paths.push(made(home.join(".ssh")));
        paths.extend(exposure::keys(&home));
    }
    paths
}

/// Each of these starts a program outside the sandbox for whoever asks.
fn ways_to_start_programs(account: &Account) -> Vec<PathBuf> {
    let runtime = runtime_folder(account.uid);
    let tmux_folder = format!("tmux-{}", account.uid);
    let mut paths = vec![
        runtime.join("bus"),
        runtime.join("systemd"),
        PathBuf::from("/run/screen"),
        made(PathBuf::from("/tmp").join(&tmux_folder)),
    ];

    if let Some(temp) = variable("TMUX_TMPDIR") {
        paths.push(made(temp.join(&tmux_folder)));
    }
    if let Some(folder) = variable("SCREENDIR") {
        paths.push(made(folder));
    }

    let tmux = env::var("TMUX").unwrap_or_default();
    if let Some(socket) = tmux.split(',').next() {
        paths.push(socket.into());
    }
    let bus = env::var("DBUS_SESSION_BUS_ADDRESS").unwrap_or_default();
    for part in bus.split([':', ',', ';']) {
        if let Some(socket) = part.strip_prefix("path=") {
            paths.push(socket.into());
        }
    }
    paths
}

/// Makes the folder if it can. Only one that exists can be covered, and what it is to hide may come
/// after the agent has started.
fn made(folder: PathBuf) -> PathBuf {
    let _ = DirBuilder::new().mode(0o700).create(&folder);
    folder
}
