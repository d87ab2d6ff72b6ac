//! The broker's life: unlock, listen, stop.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream as BlockingStream;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use nix::unistd::{dup2_stderr, geteuid, setsid};
use sd_notify::NotifyState;
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;
use zeroize::Zeroizing;

use super::create::create;
use super::operator::Operator;
use super::owners::Broker;
use super::sockets::Sockets;
use super::{agent, operator, unpack};
use crate::core::wire::operator::Failure;
use crate::local::home::{Home, variable};
use crate::local::passphrase::{PASSPHRASE_FILE, first_line, read_passphrase};
use crate::os;

const TIDY_EVERY: Duration = Duration::from_secs(10);

/// The key holder of corvid-ssh. `corvid-admin start` runs it in the background; run directly, it
/// stays in the foreground.
#[derive(Parser)]
#[command(name = "corvid-broker", version)]
struct Arguments {
    /// Standard input is a socket to corvid-admin, which sends the passphrase and then opens a
    /// session.
    #[arg(long, hide = true)]
    from_admin: bool,
    /// Serve only that session.
    #[arg(long, hide = true, requires = "from_admin")]
    once: bool,
    /// Make the vault first, with the profile "default" for this account.
    #[arg(long, hide = true, requires = "from_admin")]
    create: Option<String>,
    /// Open no vault, and be the confined child of `unpack`.
    #[arg(long, hide = true, exclusive = true)]
    unpack: bool,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if arguments.unpack {
        return unpack::child::main();
    }

    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("corvid-broker: {failure}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<(), Failure> {
    // Before any secret is read: other processes of this account must not see our memory.
    os::forbid_inspection()?;
    os::raise_file_limit()?;

    let home = Home::find()?;
    let mut admin = None;
    if arguments.from_admin {
        admin = Some(BlockingStream::from(
            io::stdin().as_fd().try_clone_to_owned()?,
        ));
    }

    let passphrase = passphrase(admin.as_ref())?;
    if let Some(user) = &arguments.create {
        create(&home, &passphrase, user)?;
    }
    let _lock = lock(&home)?;
    let broker = Broker::open(home, &passphrase)?;
    drop(passphrase);

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let served = LocalSet::new().block_on(&runtime, async {
        match admin.map(unblocked).transpose()? {
            Some(admin) if arguments.once => Ok(serve_starter(broker.operator, admin).await?),
            admin => serve(&broker, admin).await,
        }
    });

    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    served
}

fn passphrase(admin: Option<&BlockingStream>) -> Result<Zeroizing<String>, Failure> {
    if let Some(admin) = admin {
        return Ok(first_line(&mut BufReader::new(admin))?);
    }
    if let Some(folder) = variable("CREDENTIALS_DIRECTORY")
        && let Ok(credential) = File::open(folder.join("passphrase"))
    {
        return Ok(first_line(&mut BufReader::new(credential))?);
    }
    Ok(read_passphrase(PASSPHRASE_FILE, "Passphrase: ")?)
}

fn lock(home: &Home) -> Result<File, String> {
    let folder = File::open(&home.state).map_err(|error| {
        format!(
            "cannot open {} ({error}): run corvid-admin init",
            home.state.display()
        )
    })?;

    if folder.try_lock().is_err() {
        return Err("another broker is using this vault: see corvid-admin status".into());
    }
    Ok(folder)
}

fn unblocked(socket: BlockingStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// The session of the `corvid-admin` that started us. It must prove the passphrase as any other.
async fn serve_starter(operator: &'static Operator, admin: UnixStream) -> io::Result<()> {
    operator::serve(operator, admin, geteuid().as_raw()).await
}

async fn serve(broker: &Broker, admin: Option<UnixStream>) -> Result<(), Failure> {
    let &Broker { agents, operator } = broker;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let sockets = Sockets::open(operator.home)?;

    // On a full disk the operator must still be able to get in.
    let _ = operator.recorder.action(geteuid().as_raw(), "start", None);

    if let Some(admin) = admin {
        setsid()?;
        dup2_stderr(File::options().write(true).open("/dev/null")?)?;
        spawn_local(serve_starter(operator, admin));
    }
    sd_notify::notify(&[NotifyState::Ready])?;

    tokio::select! {
        () = sockets.agents.accept(|stream, uid| agent::serve(agents, stream, uid)) => {}
        () = sockets.operators.accept(|stream, uid| operator::serve(operator, stream, uid)) => {}
        () = tidy(broker) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = operator.stopping.notified() => {}
    }

    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    sockets.close();
    operator.jobs.wind_down().await;
    operator.editor.save_audit_head()
}

async fn tidy(broker: &Broker) {
    loop {
        sleep(TIDY_EVERY).await;
        broker.operator.jobs.expire();
        broker.operator.links.forget_idle_root_stages();
    }
}
