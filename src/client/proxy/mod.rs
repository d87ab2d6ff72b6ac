//! `--proxy`: an SSH server on standard input and output, which turns each session into requests to the broker.
//!
//! Any login is accepted. Whoever started this process is already known to the broker by their Unix account.

use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session};
use russh::{
    Channel, ChannelId, ChannelMsg, ChannelOpenFailure, ChannelReadHalf, ChannelWriteHalf, Pty,
    cipher, kex,
};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use super::args::FORWARDING;
use super::broker::{Connection, Hangup, Receiver};
use super::{Remote, sftp, ssh_config};
use crate::core::line::Refusal;
use crate::core::wire::agent::Ask;
use crate::core::wire::{Ending, Outcome, Stream};
use crate::os::Account;

/// The peer is at the other end of a pipe, so these are the quickest that every client has, and no slow one is offered.
const KEY_EXCHANGES: &[kex::Name] = &[
    kex::MLKEM768X25519_SHA256,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::EXTENSION_SUPPORT_AS_SERVER,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_SERVER,
];
const CIPHERS: &[cipher::Name] = &[
    cipher::AES_128_GCM,
    cipher::AES_256_GCM,
    cipher::AES_128_CTR,
    cipher::AES_256_CTR,
];
const CTRL_C: u8 = 3;

struct Proxy(Remote);

/// One of a session's two streams, for a thread that blocks.
#[derive(Clone)]
struct Writer {
    to: Arc<ChannelWriteHalf<Msg>>,
    stream: Stream,
    /// The client has put its terminal in raw mode, and expects the line ends that a remote one would add.
    has_terminal: bool,
    runtime: Handle,
}

/// A session's input, for a thread that blocks. None marks its end, and a session that closes before that is an error.
struct Reader(mpsc::Receiver<Option<Bytes>>, Bytes);

pub async fn serve(remote: Remote) -> Result<(), Ending> {
    let mut config = Config::default();
    (config.keys, config.inactivity_timeout) = (vec![ssh_config::host_key()?], None);
    (config.preferred.kex, config.preferred.cipher) = (KEY_EXCHANGES.into(), CIPHERS.into());
    // Window updates queue up behind input that nothing reads, and a full queue would stall the output too.
    config.channel_buffer_size = 1 << 24;
    let (from, to) = rmcp::transport::io::stdio_pipes();
    let session =
        russh::server::run_stream(Arc::new(config), tokio::io::join(from, to), Proxy(remote)).await;
    let not_ssh = |error| {
        Ending::not_started(format!(
            "no SSH client spoke ({error}): --proxy is for ProxyCommand"
        ))
    };
    // A client that leaves without a word has nobody left to tell.
    let _ = session.map_err(not_ssh)?.await;
    Ok(())
}

impl Proxy {
    /// ssh sends the local account's name when it is given no other.
    fn accept(&mut self, user: &str) -> Result<Auth, russh::Error> {
        if Account::current().ok().is_none_or(|own| own.name != user) {
            self.0.to.user = Some(user.into());
        }
        Ok(Auth::Accept)
    }
}

/// The reason goes to the stderr that ssh shares with its proxy, since the protocol has no place for it.
fn refuse_forwarding(what: &str) -> Result<bool, russh::Error> {
    eprint!(
        "{}",
        Ending::from(Refusal::new(what, FORWARDING)).report("corvid-ssh")
    );
    Ok(false)
}

async fn reject(reply: ChannelOpenHandle) -> Result<(), russh::Error> {
    reply
        .reject(ChannelOpenFailure::Other {
            code: 1,
            reason: FORWARDING.into(),
        })
        .await;
    Ok(())
}

impl Handler for Proxy {
    type Error = russh::Error;

    async fn auth_none(&mut self, user: &str) -> Result<Auth, Self::Error> {
        self.accept(user)
    }

    async fn auth_password(&mut self, user: &str, _: &str) -> Result<Auth, Self::Error> {
        self.accept(user)
    }

    async fn auth_publickey(
        &mut self,
        user: &str,
        _: russh::server::VerifiedPublicKey<'_>,
    ) -> Result<Auth, Self::Error> {
        self.accept(user)
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        tokio::spawn(session(self.0.clone(), channel));
        Ok(())
    }

    async fn pty_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn env_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_failure(channel)
    }

    // These three succeed even where the answer is no, so that the reason reaches the client as output.
    async fn exec_request(
        &mut self,
        channel: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn shell_request(
        &mut self,
        channel: ChannelId,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn subsystem_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        _: Channel<Msg>,
        _: &str,
        _: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reject(reply).await
    }

    async fn channel_open_direct_streamlocal(
        &mut self,
        _: Channel<Msg>,
        _: &str,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reject(reply).await
    }

    async fn tcpip_forward(
        &mut self,
        _: &str,
        _: &mut u32,
        _: &mut Session,
    ) -> Result<bool, Self::Error> {
        refuse_forwarding("-R")
    }

    async fn streamlocal_forward(&mut self, _: &str, _: &mut Session) -> Result<bool, Self::Error> {
        refuse_forwarding("-R")
    }

    async fn agent_request(&mut self, _: ChannelId, _: &mut Session) -> Result<bool, Self::Error> {
        refuse_forwarding("-A")
    }

    async fn x11_request(
        &mut self,
        channel: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        refuse_forwarding("-X").and_then(|_| session.channel_failure(channel))
    }
}

async fn session(remote: Remote, channel: Channel<Msg>) -> Result<(), russh::Error> {
    let ((mut from, to), mut has_terminal) = (channel.split(), false);
    let request = loop {
        match from.wait().await {
            None => return Ok(()),
            Some(ChannelMsg::RequestPty { .. }) => has_terminal = true,
            Some(
                request @ (ChannelMsg::Exec { .. }
                | ChannelMsg::RequestShell { .. }
                | ChannelMsg::RequestSubsystem { .. }),
            ) => {
                break request;
            }
            Some(_) => {}
        }
    };
    let (to, (sender, input)) = (Arc::new(to), mpsc::channel(16));
    let writer = |stream| Writer {
        to: to.clone(),
        stream,
        has_terminal,
        runtime: Handle::current(),
    };
    let (input, mut stderr) = (Reader(input, Bytes::new()), writer(Stream::Stderr));
    let mut hangup = None;
    let ending = match start(
        remote,
        request,
        input,
        [writer(Stream::Stdout), stderr.clone()],
        &mut hangup,
    ) {
        Err(ending) => ending,
        Ok(mut call) => tokio::select! {
            ending = &mut call => ending,
            () = feed(&mut from, sender, has_terminal) => {
                // That stops a read. Of a write, which goes on, the call's own ending says so and gives the id.
                drop(hangup);
                call.await
            }
        }
        .unwrap_or_else(|error| Ending::new(Outcome::Unknown, error)),
    };
    let report = ending.report("corvid-ssh");
    if !report.is_empty() {
        let _ = spawn_blocking(move || stderr.write_all(report.as_bytes())).await;
    }
    to.exit_status(ending.exit_code().into()).await?;
    to.eof().await?;
    to.close().await
}

fn start(
    remote: Remote,
    request: ChannelMsg,
    input: Reader,
    mut output: [Writer; 2],
    hangup: &mut Option<Hangup>,
) -> Result<JoinHandle<Ending>, Ending> {
    let line = match request {
        ChannelMsg::Exec { command, .. } => {
            String::from_utf8(command).map_err(|_| super::not_text())?
        }
        ChannelMsg::RequestSubsystem { name, .. } => {
            sftp::check_subsystem(&name)?;
            let [stdout, stderr] = output.map(|writer| Writer {
                has_terminal: false,
                ..writer
            });
            return Ok(spawn_blocking(|| {
                sftp::serve(remote, input, stdout, stderr)
                    .err()
                    .unwrap_or(Ending::done(0))
            }));
        }
        // The broker refuses an empty line as a request for a shell, and records it.
        _ => String::new(),
    };
    let (Remote { to, task, patience }, (connection, closer)) =
        (remote, Connection::with_hangup()?);
    *hangup = Some(closer);
    let ask = Ask::Run {
        to,
        line,
        only_reads: false,
        patience,
    };
    Ok(spawn_blocking(move || {
        connection
            .ask(ask, task, Some(Box::new(input)), &mut output)
            .1
    }))
}

/// Passes input on, until the client closes the session or interrupts it.
async fn feed(from: &mut ChannelReadHalf, to: mpsc::Sender<Option<Bytes>>, has_terminal: bool) {
    loop {
        match from.wait().await {
            None | Some(ChannelMsg::Close | ChannelMsg::Signal { .. }) => return,
            Some(ChannelMsg::Data { data }) if has_terminal && data[..] == [CTRL_C] => return,
            Some(ChannelMsg::Data { data }) => drop(to.send(Some(data)).await),
            Some(ChannelMsg::Eof) => drop(to.send(None).await),
            Some(_) => {}
        }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.1.is_empty() {
            let Some(piece) = self
                .0
                .blocking_recv()
                .ok_or(io::ErrorKind::ConnectionAborted)?
            else {
                return Ok(0);
            };
            self.1 = piece;
        }
        (&mut self.1).reader().read(buffer)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = match self.has_terminal {
            true => bytes
                .split(|&byte| byte == b'\n')
                .collect::<Vec<_>>()
                .join(&b"\r\n"[..]),
            false => bytes.to_vec(),
        };
        let written = match self.stream {
            Stream::Stdout => self.runtime.block_on(self.to.data_bytes(sent)),
            Stream::Stderr => self.runtime.block_on(self.to.extended_data_bytes(1, sent)),
        };
        written
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Receiver for [Writer; 2] {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self[stream as usize].write_all(bytes)
    }
}
