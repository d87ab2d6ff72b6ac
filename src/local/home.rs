//! Where the configuration, the state and the broker's sockets are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::core::policy::MAX_FILE;
use crate::os::Account;

/// The package makes it, for the broker's account.
pub const SYSTEM_STATE: &str = "/var/lib/corvid-broker";

#[derive(Debug, Clone)]
pub struct Home {
    /// Holds `corvid.toml` and `roles/`.
    pub config: PathBuf,
    /// Holds the vault and the audit log. Only the broker's account can enter it.
    pub state: PathBuf,
    pub sockets: PathBuf,
    /// It is a packaged install's, whose broker has an account of its own.
    pub is_system: bool,
}

impl Home {
    /// `CORVID_SSH_HOME`, else this account's XDG folders if they have a vault, else the system's if they are in use.
    pub fn find() -> Result<Home, String> {
        if let Some(home) = chosen()? {
            return Ok(Home {
                state: home.join("state"),
                config: home.clone(),
                sockets: home,
                is_system: false,
            });
        }
        // Not XDG_RUNTIME_DIR: agents are often started without it, and it is emptied when the operator logs out.
        let sockets = xdg("XDG_STATE_HOME", ".local/state")?.join("corvid-ssh");
        let config = xdg("XDG_CONFIG_HOME", ".config")?.join("corvid-ssh");
        let own = Home {
            config,
            state: sockets.join("state"),
            sockets,
            is_system: false,
        };
        let state = Path::new(SYSTEM_STATE).join("state");
        let may_set_up =
            |folder: fs::Metadata| [0, folder.uid()].contains(&nix::unistd::geteuid().as_raw());
        if own.state.exists()
            || !(state.exists() || fs::metadata(SYSTEM_STATE).is_ok_and(may_set_up))
        {
            return Ok(own);
        }
        Ok(Home {
            config: "/etc/corvid-broker".into(),
            state,
            sockets: "/run/corvid-broker".into(),
            is_system: true,
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("corvid.toml")
    }

    pub fn role_file(&self, name: &str) -> PathBuf {
        self.config.join("roles").join(format!("{name}.toml"))
    }

    pub fn vault(&self) -> PathBuf {
        self.state.join("vault")
    }

    /// The socket has a folder to itself, so that a sandbox can be shown it, across restarts, and nothing else.
    pub fn agent_folder(&self) -> PathBuf {
        self.sockets.join("agent")
    }

    pub fn agent_socket(&self) -> PathBuf {
        self.agent_folder().join("broker.sock")
    }

    pub fn operator_socket(&self) -> PathBuf {
        self.sockets.join("operator.sock")
    }
}

/// `CORVID_SSH_HOME`, as a full path.
pub fn chosen() -> Result<Option<PathBuf>, String> {
    variable("CORVID_SSH_HOME")
        .map(std::path::absolute)
        .transpose()
        .map_err(|error| format!("CORVID_SSH_HOME: {error}"))
}

/// The XDG folder that `name` sets, or else `default` in the home folder.
pub fn xdg(name: &str, default: &str) -> Result<PathBuf, String> {
    let in_home = || {
        Some(
            variable("HOME")
                .or_else(|| Some(Account::current().ok()?.home))?
                .join(default),
        )
    };
    let folder = variable(name)
        .filter(|path| path.is_absolute())
        .or_else(in_home);
    folder.ok_or_else(|| "this account has no home folder: set HOME".into())
}

pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// A policy file's text, or none if there is no such file.
pub fn read_file(path: &Path) -> Result<Option<String>, String> {
    let read = || match fs::metadata(path)? {
        found if found.is_file() && found.len() <= MAX_FILE => fs::read_to_string(path),
        _ => Err(io::Error::other(format!(
            "it is not a plain file of at most {MAX_FILE} bytes"
        ))),
    };
    match read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .map_err(|error| format!("cannot read {}: {error}", path.display())),
    }
}
