//! Starting the broker, and its sockets.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use clap::Parser;
use sd_notify::NotifyState;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_local};

use super::Broker;
use super::audit::Audit;
use super::config::Files;
use super::proposals::Proposals;
use super::store::Store;
use super::vault::{self, Contents, Keys, OwnKey};
use crate::core::wire::operator::Failure;
use crate::core::wire::session::Kdf;
use crate::local::home::{Home, variable};
use crate::local::passphrase::{PASSPHRASE_FILE, first_line, read_passphrase};
use crate::os::{self, atomic};

/// The most connections that one Unix user may hold on one socket, so that none can shut the others out.
const MAX_CONNECTIONS: usize = 1024;

/// The key holder of corvid-ssh. `corvid-admin start` runs it in the background; run directly, it stays in the foreground.
#[derive(Parser)]
#[command(name = "corvid-broker", version)]
struct Arguments {
    /// Standard input is a socket to corvid-admin, which sends the passphrase and then opens a session.
    #[arg(long, hide = true)]
    from_admin: bool,
    /// Serve only that session.
    #[arg(long, hide = true, requires = "from_admin")]
    once: bool,
    /// Make the vault first, with the profile "default" for this account.
    #[arg(long, hide = true, requires = "from_admin")]
    create: Option<String>,
}

pub fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("corvid-broker: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<(), Failure> {
    os::forbid_inspection()?;
    os::raise_file_limit()?;
    let home = Home::find()?;
    let admin = arguments
        .from_admin
        .then(|| io::stdin().as_fd().try_clone_to_owned())
        .transpose()?
        .map(std::os::unix::net::UnixStream::from);
    let passphrase = match &admin {
        Some(admin) => first_line(&mut BufReader::new(admin))?,
        None => match variable("CREDENTIALS_DIRECTORY")
            .and_then(|folder| File::open(folder.join("passphrase")).ok())
        {
            Some(credential) => first_line(&mut BufReader::new(credential))?,
            None => read_passphrase(PASSPHRASE_FILE, "Passphrase: ")?,
        },
    };
    arguments
        .create
        .iter()
        .try_for_each(|user| create(&home, &passphrase, user))?;
    let lock = File::open(&home.state).map_err(|error| {
        format!(
            "cannot open {} ({error}): run corvid-admin init",
            home.state.display()
        )
    })?;
    lock.try_lock()
        .map_err(|_| "another broker is using this vault: see corvid-admin status")?;
    let broker = Box::leak(Box::new(Broker::open(home, &passphrase)?));
    drop(passphrase);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let served = LocalSet::new().block_on(&runtime, async {
        let admin = admin
            .map(|admin| {
                admin
                    .set_nonblocking(true)
                    .and_then(|()| UnixStream::from_std(admin))
            })
            .transpose()?;
        match admin {
            Some(admin) if arguments.once => Ok(broker
                .serve_operator(admin, nix::unistd::geteuid().as_raw())
                .await?),
            admin => broker.serve(admin).await,
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    served
}

fn create(home: &Home, passphrase: &str, user: &str) -> Result<(), Failure> {
    if home.vault().exists() {
        return Err(format!(
            "{} exists already, and was left as it is",
            home.vault().display()
        )
        .into());
    }
    for (folder, mode) in [
        (&home.sockets, 0o755),
        (&home.config.join("roles"), 0o755),
        (&home.state, 0o700),
    ] {
        DirBuilder::new()
            .recursive(true)
            .mode(mode)
            .create(folder)
            .map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
    }
    let user = toml_edit::value(user);
    let config = format!(
        "# Hosts and agent profiles. An edit takes effect with `corvid-admin apply`.\n\n[agents.default]\nuser = {user}\nhosts = []\n"
    );
    let files = Files {
        config,
        roles: [(
            "inspect".into(),
            include_str!("../../policy/roles/inspect.toml").into(),
        )]
        .into(),
    };
    for (path, text) in [
        (home.config_file(), &files.config),
        (home.role_file("inspect"), &files.roles["inspect"]),
    ] {
        if !path.exists() {
            atomic::write(&path, text.as_bytes(), 0o644)?;
        }
    }
    let kdf = Kdf::fresh();
    let keys = Keys::new(kdf.clone(), kdf.master(passphrase)?)?;
    Ok(vault::save(
        &home.vault(),
        &keys,
        &Contents::new(&keys, files)?,
    )?)
}

impl Broker {
    fn open(home: Home, passphrase: &str) -> Result<Broker, Failure> {
        let (keys, contents) = vault::load(&home.vault(), passphrase)?;
        let audit = Audit::open(
            &home.state,
            OwnKey::open(&keys, &contents.auditor)?,
            &contents.audit,
        )
        .map_err(|error| {
            format!(
                "cannot open the audit log in {}: {error}",
                home.state.display()
            )
        })?;
        Ok(Broker {
            signer: OwnKey::open(&keys, &contents.signer)?,
            store: Store::build(&home, keys.into(), contents)?.into(),
            audit: audit.into(),
            proposals: Proposals::open(home.state.join("proposals.json"))?,
            home,
            pool: Default::default(),
            jobs: Default::default(),
            approvals: Default::default(),
            grants: Default::default(),
            shown: Default::default(),
            rates: Default::default(),
            next_keys: Default::default(),
            stopping: Default::default(),
        })
    }

    async fn serve(&'static self, admin: Option<UnixStream>) -> Result<(), Failure> {
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let (mut passed, mut own) = (passed_sockets()?, Vec::new());
        let mut socket = |path: PathBuf, mode| {
            passed.remove(&path).map_or_else(
                || listen(&path, mode).inspect(|_| own.push(path.clone())),
                Ok,
            )
        };
        // A packaged broker's group is for operators, who must still prove the passphrase.
        let operators = socket(
            self.home.operator_socket(),
            if self.home.is_system { 0o660 } else { 0o600 },
        )?;
        let agents = socket(self.home.agent_socket(), 0o666)?;
        if let Some(path) = passed.keys().next() {
            return Err(format!(
                "systemd passed the socket {}, and callers look in {}",
                path.display(),
                self.home.sockets.display()
            )
            .into());
        }
        let own_uid = nix::unistd::geteuid().as_raw();
        // On a full disk the operator must still be able to get in.
        let _ = self.record_action(own_uid, "start", None);
        if let Some(admin) = admin {
            nix::unistd::setsid()?;
            nix::unistd::dup2_stderr(File::options().write(true).open("/dev/null")?)?;
            spawn_local(self.serve_operator(admin, own_uid));
        }
        sd_notify::notify(&[NotifyState::Ready])?;
        let tidy = async {
            loop {
                tokio::time::sleep(Duration::from_secs(10)).await;
                self.jobs.expire();
                self.pool.close_idle_root_links();
            }
        };
        tokio::select! {
            _ = accept(agents, |stream, uid| self.serve_agent(stream, uid)) => {}
            _ = accept(operators, |stream, uid| self.serve_operator(stream, uid)) => {}
            () = tidy => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = self.stopping.notified() => {}
        }
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        own.iter().for_each(|path| drop(fs::remove_file(path)));
        self.jobs.wind_down().await;
        self.store.borrow_mut().contents.audit = self.audit.borrow().head.clone();
        Ok(self.store.borrow().save(&self.home)?)
    }
}

/// The sockets that systemd listens on for us, by path.
fn passed_sockets() -> io::Result<HashMap<PathBuf, UnixListener>> {
    let (mut passed, mut sockets) = (listenfd::ListenFd::from_env(), HashMap::new());
    for index in 0..passed.len() {
        let Some(socket) = passed.take_unix_listener(index)? else {
            continue;
        };
        socket.set_nonblocking(true)?;
        sockets.insert(
            socket
                .local_addr()?
                .as_pathname()
                .unwrap_or(Path::new(""))
                .into(),
            UnixListener::from_std(socket)?,
        );
    }
    Ok(sockets)
}

/// Who may do what is decided by the peer's user and proof, not by `mode`.
fn listen(path: &Path, mode: u32) -> Result<UnixListener, String> {
    // We hold the vault's lock, so a socket that is here is a dead broker's.
    let _ = fs::remove_file(path);
    let folder = path.with_file_name("");
    let _ = fs::create_dir(&folder)
        .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)));
    let listener = UnixListener::bind(path).and_then(|listener| {
        fs::set_permissions(path, Permissions::from_mode(mode)).map(|()| listener)
    });
    listener.map_err(|error| {
        format!(
            "cannot listen on {} ({error}): set CORVID_SSH_HOME to a short path that you own",
            path.display()
        )
    })
}

async fn accept<F: Future<Output = io::Result<()>> + 'static>(
    listener: UnixListener,
    serve: impl Fn(UnixStream, u32) -> F,
) {
    let mut shares: HashMap<u32, Rc<()>> = HashMap::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors: let some calls end.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(uid) = os::peer_uid(&stream) else {
            continue;
        };
        let share = shares.entry(uid).or_default().clone();
        if Rc::strong_count(&share) <= MAX_CONNECTIONS + 1 {
            let serving = serve(stream, uid);
            spawn_local(async move { drop((serving.await, share)) });
        }
    }
}
