//! One SSH connection, to a server that has shown its pinned key. No credential is used here.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use russh::client::{Config, Handle, Handler, Msg};
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use russh::{AlgorithmKind, Channel, cipher, kex};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::broker::config::{Host, Pin, Target};

/// Post-quantum first. No SHA-1.
const KEY_EXCHANGES: &[kex::Name] = &[
    kex::MLKEM768X25519_SHA256,
    kex::SNTRUP761X25519_SHA512,
    kex::SNTRUP761X25519_SHA512_OPENSSH,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::EXTENSION_SUPPORT_AS_CLIENT,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
];
/// No CBC.
const CIPHERS: &[cipher::Name] = &[
    cipher::AES_256_GCM,
    cipher::AES_128_GCM,
    cipher::CHACHA20_POLY1305,
    cipher::AES_256_CTR,
    cipher::AES_128_CTR,
];

const SESSION_TRIES: usize = 40;

pub type Connection = Handle<Checker>;

/// Proof that the server holds the pinned key. A login needs one.
pub(super) struct Pinned(Connection);

#[derive(Clone)]
pub struct Failed {
    pub message: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    LoginRefused,
    /// We left before logging in, or the login broke off.
    LeftEarly,
    Other,
}

pub struct Checker {
    /// None refuses every key.
    expected: Option<Pin>,
    /// The first key that was refused.
    refused: Arc<OnceLock<Pin>>,
}

trait Carrier: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Carrier for T {}

/// Where a server is, and the jump host that it is reached through.
#[derive(Clone, Copy)]
struct Way<'a> {
    address: &'a str,
    port: u16,
    via: Option<&'a Connection>,
}

enum Shake {
    Pinned(Pinned),
    OtherKey(Pin),
    NoSuchKind,
}

pub(super) async fn connect(host: &Host, via: Option<&Connection>) -> Result<Pinned, Failed> {
    let Target {
        address, port, pin, ..
    } = &host.target;
    let way = Way {
        address,
        port: *port,
        via,
    };

    let mut presented = None;
    for offer in pin.offers() {
        match way.shake_hands(offer, Some(pin)).await? {
            Shake::Pinned(pinned) => return Ok(pinned),
            Shake::OtherKey(other) => presented = presented.or(Some(other)),
            Shake::NoSuchKind => {}
        }
    }
    let presented = match presented {
        Some(presented) => presented,
        None => probe(address, *port, via).await?,
    };

    let name = &host.name;
    let message = format!(
        "the host key of {name} has changed, so nothing was sent to it\n  \
         pinned:    {pin}\n  \
         presented: {presented}\n  \
         if the server was rebuilt, an operator can confirm the new key with `corvid-admin host \
         repin {name}`"
    );
    Err(Failed {
        message,
        cause: Cause::LeftEarly,
    })
}

/// The key that a server presents. The connection ends there.
pub async fn probe(address: &str, port: u16, via: Option<&Connection>) -> Result<Pin, Failed> {
    let way = Way { address, port, via };
    if let Shake::OtherKey(pin) = way.shake_hands(Pin::any_algorithm(), None).await? {
        return Ok(pin);
    }

    let message = format!("{address} port {port} has no Ed25519, ECDSA or RSA-SHA-2 host key");
    Err(Failed {
        message,
        cause: Cause::LeftEarly,
    })
}

impl Way<'_> {
    async fn shake_hands(
        self,
        offer: Vec<Algorithm>,
        expected: Option<&Pin>,
    ) -> Result<Shake, Failed> {
        let carrier = self.open().await?;
        let refused = Arc::new(OnceLock::new());
        let checker = Checker {
            expected: expected.cloned(),
            refused: refused.clone(),
        };

        match russh::client::connect_stream(config(offer).into(), carrier, checker).await {
            Ok(connection) => Ok(Shake::Pinned(Pinned(connection))),
            Err(russh::Error::NoCommonAlgo {
                kind: AlgorithmKind::Key,
                ..
            }) => Ok(Shake::NoSuchKind),
            Err(russh::Error::NoCommonAlgo { theirs, .. }) => Err(self.failed(format!(
                "it offers only {}, none of which is accepted: enable a current algorithm there",
                theirs.join(", ")
            ))),
            Err(error) => match refused.get() {
                Some(other) => Ok(Shake::OtherKey(other.clone())),
                None => Err(self.failed(error)),
            },
        }
    }

    async fn open(self) -> Result<Box<dyn Carrier>, Failed> {
        let Way { address, port, via } = self;

        if let Some(jump) = via {
            let opening = jump.channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0);
            return match opening.await {
                Ok(channel) => Ok(Box::new(channel.into_stream())),
                Err(error) => Err(self.failed(format!(
                    "its jump host could not, or may not, forward to it ({error})"
                ))),
            };
        }

        let stream = TcpStream::connect((address, port))
            .await
            .map_err(|error| self.failed(error))?;
        stream
            .set_nodelay(true)
            .map_err(|error| self.failed(error))?;
        Ok(Box::new(stream))
    }

    fn failed(self, error: impl Display) -> Failed {
        format!(
            "cannot connect to {} port {}: {error}",
            self.address, self.port
        )
        .into()
    }
}

fn config(offer: Vec<Algorithm>) -> Config {
    let mut config = Config::default();
    config.preferred.kex = KEY_EXCHANGES.into();
    config.preferred.key = offer.into();
    config.preferred.cipher = CIPHERS.into();

    // A channel whose queue of messages is full stalls all the others, so it is the window that
    // must run out first.
    config.window_size = 32 << 20;
    config.channel_buffer_size = 1 << 20;

    config.keepalive_interval = Some(Duration::from_secs(10));
    config.keepalive_max = 2;
    config
}

impl Handler for Checker {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        key: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let presented = Pin::of(&key.public_key());
        if self.expected.as_ref() == Some(&presented) {
            return Ok(true);
        }

        let _ = self.refused.set(presented);
        Ok(false)
    }
}

impl Pinned {
    pub fn into_connection(self) -> Connection {
        self.0
    }
}

/// Under `MaxSessions 1`, sshd refuses a session for a moment after the last has closed, so it is
/// asked again.
pub async fn open_session(connection: &Connection) -> Result<Channel<Msg>, russh::Error> {
    for _ in 0..SESSION_TRIES {
        match connection.channel_open_session().await {
            Err(russh::Error::ChannelOpenFailure(_)) => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            opened => return opened,
        }
    }
    connection.channel_open_session().await
}

/// The second of two round trips. The first after a login can wait on sshd's start-up, or on a
/// delayed acknowledgement.
pub async fn ping(connection: &Connection) -> Result<Duration, russh::Error> {
    connection.send_ping().await?;

    let began = Instant::now();
    connection.send_ping().await?;
    Ok(began.elapsed())
}

impl Failed {
    /// Whether sshd holds this against our address, so that the next try must wait.
    pub(super) fn is_penalised(&self) -> bool {
        self.cause != Cause::Other
    }
}

impl From<String> for Failed {
    fn from(message: String) -> Failed {
        Failed {
            message,
            cause: Cause::Other,
        }
    }
}
