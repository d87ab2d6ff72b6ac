//! Where the configuration, the state and the broker's sockets are.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::policy::MAX_FILE;
use crate::sys::Account;

#[derive(Debug, Clone)]
pub struct Home {
    /// Holds `corvid.toml` and `roles/`.
    pub config: PathBuf,
    /// Holds the vault and the audit log. Only the broker's account can enter it.
    pub state: PathBuf,
    pub sockets: PathBuf,
}

impl Home {
    /// `CORVID_SSH_HOME`, or else the XDG folders.
    pub fn find() -> Result<Home, String> {
        if let Some(home) = chosen()? {
            return Ok(Home { state: home.join("state"), config: home.clone(), sockets: home });
        }
        // Not XDG_RUNTIME_DIR: agents are often started without it, and it is emptied when the operator logs out.
        let sockets = xdg("XDG_STATE_HOME", ".local/state")?.join("corvid-ssh");
        let config = xdg("XDG_CONFIG_HOME", ".config")?.join("corvid-ssh");
        Ok(Home { config, state: sockets.join("state"), sockets })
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
    let in_home = || Some(variable("HOME").or_else(|| Some(Account::current().ok()?.home))?.join(default));
    let folder = variable(name).filter(|path| path.is_absolute()).or_else(in_home);
    folder.ok_or_else(|| "this account has no home folder: set HOME".into())
}

pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A policy file's text, or none if there is no such file.
pub fn read_file(path: &Path) -> Result<Option<String>, String> {
    let read = || match fs::metadata(path)? {
        found if found.is_file() && found.len() <= MAX_FILE => fs::read_to_string(path),
        _ => Err(io::Error::other(format!("it is not a plain file of at most {MAX_FILE} bytes"))),
    };
    match read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| format!("cannot read {}: {error}", path.display())),
    }
}
