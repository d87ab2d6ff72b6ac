//! Where the configuration, the state and the broker's sockets are.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use nix::unistd::{User, geteuid};

use crate::policy::MAX_FILE;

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
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(home) = variable("CORVID_SSH_HOME") {
            let home = std::path::absolute(home).map_err(|error| format!("CORVID_SSH_HOME: {error}"))?;
            return Ok(Home { state: home.join("state"), config: home.clone(), sockets: home });
        }
        let home = variable("HOME").or_else(|| Some(User::from_uid(geteuid()).ok()??.dir));
        let home = home.ok_or("this account has no home folder: set CORVID_SSH_HOME")?;
        let xdg = |name, default| {
            variable(name).filter(|path| path.is_absolute()).unwrap_or(home.join(default)).join("corvid-ssh")
        };
        // Not XDG_RUNTIME_DIR: agents are often started without it, and it is emptied when the operator logs out.
        let sockets = xdg("XDG_STATE_HOME", ".local/state");
        Ok(Home { config: xdg("XDG_CONFIG_HOME", ".config"), state: sockets.join("state"), sockets })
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

    pub fn agent_socket(&self) -> PathBuf {
        self.sockets.join("broker.sock")
    }

    pub fn operator_socket(&self) -> PathBuf {
        self.sockets.join("operator.sock")
    }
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
