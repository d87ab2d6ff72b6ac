//! The broker's two sockets.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use listenfd::ListenFd;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::core::wire::operator::Failure;
use crate::local::home::Home;
use crate::os;

/// The most connections that one Unix user may hold on one socket, so that none can shut the others
/// out.
const MAX_CONNECTIONS: usize = 1024;

pub struct Sockets {
    pub agents: Socket,
    pub operators: Socket,
}

pub struct Socket {
    listener: UnixListener,
    /// None if the socket is systemd's.
    own_path: Option<PathBuf>,
}

impl Sockets {
    /// Who may do what is decided by the peer's user and proof, not by a socket's mode.
    pub fn open(home: &Home) -> Result<Sockets, Failure> {
        let mut passed = passed_by_systemd()?;

        // A packaged broker's group is for operators, who must still prove the passphrase.
        let mode = if home.is_system { 0o660 } else { 0o600 };
        let operators = Socket::open(&mut passed, home.operator_socket(), mode)?;
        let agents = Socket::open(&mut passed, home.agent_socket(), 0o666)?;

        if let Some(path) = passed.keys().next() {
            let path = path.display();
            let folder = home.sockets.display();
            return Err(
                format!("systemd passed the socket {path}, and callers look in {folder}").into(),
            );
        }
        Ok(Sockets { agents, operators })
    }

    pub fn close(self) {
        for socket in [self.operators, self.agents] {
            if let Some(path) = socket.own_path {
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Socket {
    fn open(
        passed: &mut HashMap<PathBuf, UnixListener>,
        path: PathBuf,
        mode: u32,
    ) -> Result<Socket, String> {
        if let Some(listener) = passed.remove(&path) {
            return Ok(Socket {
                listener,
                own_path: None,
            });
        }

        match listen(&path, mode) {
            Ok(listener) => Ok(Socket {
                listener,
                own_path: Some(path),
            }),
            Err(error) => Err(format!(
                "cannot listen on {} ({error}): set CORVID_SSH_HOME to a short path that you own",
                path.display()
            )),
        }
    }

    /// `serve` is given the peer's user as the kernel reports it, never as the peer does.
    pub async fn accept<F>(&self, serve: impl Fn(UnixStream, u32) -> F)
    where
        F: Future<Output = io::Result<()>> + 'static,
    {
        // Each open connection holds one clone of its user's entry.
        let mut shares: HashMap<u32, Rc<()>> = HashMap::new();

        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                // Out of descriptors: let some calls end.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Ok(uid) = os::peer_uid(&stream) else {
                continue;
            };

            let share = shares.entry(uid).or_default();
            if Rc::strong_count(share) > MAX_CONNECTIONS {
                continue;
            }

            let share = share.clone();
            let serving = serve(stream, uid);
            spawn_local(async move {
                let _share = share;
                serving.await
            });
        }
    }
}

fn passed_by_systemd() -> io::Result<HashMap<PathBuf, UnixListener>> {
    let mut passed = ListenFd::from_env();
    let mut sockets = HashMap::new();

    for index in 0..passed.len() {
        let Some(socket) = passed.take_unix_listener(index)? else {
            continue;
        };
        socket.set_nonblocking(true)?;

        let address = socket.local_addr()?;
        let path = address.as_pathname().map(PathBuf::from).unwrap_or_default();
        sockets.insert(path, UnixListener::from_std(socket)?);
    }
    Ok(sockets)
}

fn listen(path: &Path, mode: u32) -> io::Result<UnixListener> {
    // We hold the vault's lock, so a socket that is here is a dead broker's.
    let _ = fs::remove_file(path);

    let folder = path.with_file_name("");
    if fs::create_dir(&folder).is_ok() {
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }

    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    Ok(listener)
}
