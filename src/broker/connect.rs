//! One SSH connection: the pin is checked, and only then is a credential used.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use russh::client::{Config, Handle, Handler, KeyboardInteractiveAuthResponse, Msg};
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, MethodKind, cipher, kex};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::config::{Host, Target};
use super::keys::{LoginError, LoginSigner};
use super::pin::Pin;
use crate::os::Locked;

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

pub const REFUSED_LOGIN: &str = "refused the login";

pub type Connection = Handle<Checker>;

/// A credential opened for one login.
pub struct Opened {
    pub secret: Locked,
    /// None for a password.
    pub public: Option<String>,
}

#[derive(Clone)]
pub struct Failed {
    pub message: String,
    /// sshd holds this kind of failure against our address, so the next try must wait.
    pub penalised: bool,
}

pub struct Checker {
    /// None refuses every key.
    expected: Option<Pin>,
    presented: Arc<Mutex<Option<Pin>>>,
}

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

enum Shake {
    Pinned(Connection),
    OtherKey(Pin),
    NoSuchKind,
}

/// Connects, checks the pin and logs in.
pub async fn log_in(
    host: &Host,
    via: Option<&Connection>,
    credential: Opened,
) -> Result<Connection, Failed> {
    let Target {
        address,
        port,
        user,
        pin,
    } = &host.target;
    let mut connection = connect_pinned(host, via).await?;
    let accepted = match &credential.public {
        Some(public) => with_key(&mut connection, user, public, credential.secret).await,
        None => {
            with_password(
                &mut connection,
                user,
                &String::from_utf8_lossy(&credential.secret),
            )
            .await
        }
    };
    let advice = match credential.public {
        Some(_) => format!(
            "an operator can run `corvid-admin enrol {0}`, or put the line that `corvid-admin host key {0}` prints in that account's authorized_keys",
            host.name
        ),
        None => format!(
            "an operator can replace the password with `corvid-admin host set {} --password-env NAME`",
            host.name
        ),
    };
    match accepted {
        Ok(true) if credential.public.is_some() => Ok(connection),
        Ok(true) => {
            // russh leaves the password in its write buffer. A longer packet, which the server ignores, replaces it.
            let _ = connection
                .send_global_request("padding@corvid-ssh", &[0; 2048], false)
                .await;
            Ok(connection)
        }
        Ok(false) => Err(penalised(format!(
            "{address} port {port} {REFUSED_LOGIN} as {user}: {advice}"
        ))),
        Err(error) => Err(penalised(format!(
            "the login to {address} port {port} ({pin}) broke off: {error}"
        ))),
    }
}

async fn connect_pinned(host: &Host, via: Option<&Connection>) -> Result<Connection, Failed> {
    let Target {
        address, port, pin, ..
    } = &host.target;
    let mut presented = None;
    for offer in pin.offers() {
        match shake_hands(address, *port, via, offer, Some(pin)).await? {
            Shake::Pinned(connection) => return Ok(connection),
            Shake::OtherKey(other) => presented = presented.or(Some(other)),
            Shake::NoSuchKind => {}
        }
    }
    let presented = match presented {
        Some(presented) => presented,
        None => probe(address, *port, via).await?,
    };
    Err(penalised(format!(
        "the host key of {name} has changed, so nothing was sent to it\n  pinned:    {pin}\n  presented: {presented}\n  \
         if the server was rebuilt, an operator can confirm the new key with `corvid-admin host repin {name}`",
        name = host.name
    )))
}

/// The key that a server presents. The connection ends there.
pub async fn probe(address: &str, port: u16, via: Option<&Connection>) -> Result<Pin, Failed> {
    match shake_hands(address, port, via, Pin::any_algorithm(), None).await? {
        Shake::OtherKey(pin) => Ok(pin),
        _ => Err(penalised(format!(
            "{address} port {port} has no Ed25519, ECDSA or RSA-SHA-2 host key"
        ))),
    }
}

async fn shake_hands(
    address: &str,
    port: u16,
    via: Option<&Connection>,
    offer: Vec<Algorithm>,
    expected: Option<&Pin>,
) -> Result<Shake, Failed> {
    let failed = |error: &dyn std::fmt::Display| Failed {
        message: format!("cannot connect to {address} port {port}: {error}"),
        penalised: false,
    };
    let stream = match via {
        Some(jump) => {
            let channel = jump
                .channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0)
                .await;
            let refused = |error| {
                failed(&format!(
                    "its jump host could not, or may not, forward to it ({error})"
                ))
            };
            Box::new(channel.map_err(refused)?.into_stream()) as Box<dyn Transport>
        }
        None => {
            let stream = TcpStream::connect((address, port))
                .await
                .map_err(|error| failed(&error))?;
            stream.set_nodelay(true).map_err(|error| failed(&error))?;
            Box::new(stream)
        }
    };
    let mut config = Config::default();
    (
        config.preferred.kex,
        config.preferred.key,
        config.preferred.cipher,
    ) = (KEY_EXCHANGES.into(), offer.into(), CIPHERS.into());
    // A channel whose queue of messages is full stalls all the others, so it is the window that must run out first.
    (config.window_size, config.channel_buffer_size) = (32 << 20, 1 << 20);
    (config.keepalive_interval, config.keepalive_max) = (Some(Duration::from_secs(10)), 2);
    let presented = Arc::default();
    let checker = Checker {
        expected: expected.cloned(),
        presented: Arc::clone(&presented),
    };
    match russh::client::connect_stream(Arc::new(config), stream, checker).await {
        Ok(connection) => Ok(Shake::Pinned(connection)),
        Err(russh::Error::NoCommonAlgo {
            kind: russh::AlgorithmKind::Key,
            ..
        }) => Ok(Shake::NoSuchKind),
        Err(russh::Error::NoCommonAlgo { theirs, .. }) => Err(failed(&format!(
            "it offers only {}, none of which is accepted: enable a current algorithm there",
            theirs.join(", ")
        ))),
        Err(error) => {
            let other = presented
                .lock()
                .ok()
                .and_then(|mut presented| presented.take())
                .filter(|pin| Some(pin) != expected);
            other.map(Shake::OtherKey).ok_or_else(|| failed(&error))
        }
    }
}

async fn with_key(
    connection: &mut Connection,
    user: &str,
    public: &str,
    key: Locked,
) -> Result<bool, LoginError> {
    let public = PublicKey::from_openssh(public)?;
    let hash = match public.algorithm().is_rsa() {
        true => connection
            .best_supported_rsa_hash()
            .await?
            .flatten()
            .or(Some(HashAlg::Sha512)),
        false => None,
    };
    Ok(connection
        .authenticate_publickey_with(user, public, hash, &mut LoginSigner(key))
        .await?
        .success())
}

/// The password is sent once, by whichever of the two methods the server has.
async fn with_password(
    connection: &mut Connection,
    user: &str,
    password: &str,
) -> Result<bool, LoginError> {
    let russh::client::AuthResult::Failure {
        remaining_methods, ..
    } = connection.authenticate_none(user).await?
    else {
        return Ok(true);
    };
    if remaining_methods.contains(&MethodKind::Password) {
        return Ok(connection
            .authenticate_password(user, password)
            .await?
            .success());
    }
    let mut unsent = Some(password);
    let mut response = connection
        .authenticate_keyboard_interactive_start(user, None)
        .await?;
    while let KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } = &response {
        let answers = match &prompts[..] {
            [] => Vec::new(),
            [prompt] if !prompt.echo && unsent.is_some() => {
                Vec::from_iter(unsent.take().map(String::from))
            }
            _ => return Ok(false),
        };
        response = connection
            .authenticate_keyboard_interactive_respond(answers)
            .await?;
    }
    Ok(matches!(response, KeyboardInteractiveAuthResponse::Success))
}

/// A session. Under `MaxSessions 1`, sshd refuses one for a moment after the last has closed, so it is asked again.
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

/// The second of two, since the first after a login can wait on sshd's start-up or on a delayed acknowledgement.
pub async fn ping(connection: &Connection) -> Result<Duration, russh::Error> {
    connection.send_ping().await?;
    let began = std::time::Instant::now();
    connection.send_ping().await.map(|()| began.elapsed())
}

impl From<String> for Failed {
    fn from(message: String) -> Failed {
        Failed {
            message,
            penalised: false,
        }
    }
}

fn penalised(message: String) -> Failed {
    Failed {
        message,
        penalised: true,
    }
}

impl Handler for Checker {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        key: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let pin = Pin::of(&key.public_key());
        let matches = self.expected.as_ref() == Some(&pin);
        self.presented
            .lock()
            .into_iter()
            .for_each(|mut presented| *presented = Some(pin.clone()));
        Ok(matches)
    }
}
