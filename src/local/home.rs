//! Where the configuration, the state and the broker's sockets are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use nix::unistd::geteuid;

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
    /// `CORVID_SSH_HOME`, else this account's XDG folders if they have a vault, else the system's
    /// if they are in use.
    pub fn find() -> Result<Home, String> {
        if let Some(folder) = chosen()? {
            return Ok(Home::under(folder));
        }

        let own = Home::of_account()?;
        if own.state.exists() {
            return Ok(own);
        }

        let system = Home::of_system();
        if system.state.exists() || may_set_up_system() {
            return Ok(system);
        }
        Ok(own)
    }

    fn under(folder: PathBuf) -> Home {
        Home {
            state: folder.join("state"),
            config: folder.clone(),
            sockets: folder,
            is_system: false,
        }
    }

    fn of_account() -> Result<Home, String> {
        // Not XDG_RUNTIME_DIR: agents are often started without it, and it is emptied when the
        // operator logs out.
        let sockets = xdg("XDG_STATE_HOME", ".local/state")?.join("corvid-ssh");
        let config = xdg("XDG_CONFIG_HOME", ".config")?.join("corvid-ssh");
        Ok(Home {
            config,
            state: sockets.join("state"),
            sockets,
            is_system: false,
        })
    }

    fn of_system() -> Home {
        Home {
            config: "/etc/corvid-broker".into(),
            state: Path::new(SYSTEM_STATE).join("state"),
            sockets: "/run/corvid-broker".into(),
            is_system: true,
        }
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

    /// The socket has a folder to itself, so that a sandbox can be shown it, across restarts, and
    /// nothing else.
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

/// The package is installed, and this process is root's or the broker's account's.
fn may_set_up_system() -> bool {
    let Ok(folder) = fs::metadata(SYSTEM_STATE) else {
        return false;
    };
    let own = geteuid();
    own.is_root() || own.as_raw() == folder.uid()
}

/// `CORVID_SSH_HOME`, as a full path.
pub fn chosen() -> Result<Option<PathBuf>, String> {
    let Some(folder) = variable("CORVID_SSH_HOME") else {
        return Ok(None);
    };
    match std::path::absolute(folder) {
        Ok(folder) => Ok(Some(folder)),
        Err(error) => Err(format!("CORVID_SSH_HOME: {error}")),
    }
}

/// The XDG folder that `name` sets, or else `default` in the home folder.
pub fn xdg(name: &str, default: &str) -> Result<PathBuf, String> {
    if let Some(folder) = variable(name)
        && folder.is_absolute()
    {
        return Ok(folder);
    }
    if let Some(home) = variable("HOME") {
        return Ok(home.join(default));
    }
    match Account::current() {
        Ok(account) => Ok(account.home.join(default)),
        Err(_) => Err("this account has no home folder: set HOME".into()),
    }
}

/// The path in an environment variable. An empty one counts as not set.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// A policy file's text, or none if there is no such file.
pub fn read_file(path: &Path) -> Result<Option<String>, String> {
    match read_small_regular_file(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

/// A pipe or a device in a file's place would hold the reader up, or fill its memory.
fn read_small_regular_file(path: &Path) -> io::Result<String> {
    let found = fs::metadata(path)?;
    if !found.is_file() || found.len() > MAX_FILE {
        let why = format!("it is not a plain file of at most {MAX_FILE} bytes");
        return Err(io::Error::other(why));
    }
    fs::read_to_string(path)
}
