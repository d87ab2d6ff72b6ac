//! `--proxy`: an SSH server on standard input and output, which turns each session into requests
//! to the broker.

mod handler;
mod session;
mod streams;

use std::sync::Arc;

use russh::server::{Config, run_stream};
use russh::{cipher, kex};

use self::handler::Proxy;
use super::remote::Remote;
use super::ssh_config;
use crate::core::wire::Ending;

/// The peer is at the other end of a pipe, so these are the quickest that every client has, and no
/// slow one is offered.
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

pub async fn serve(remote: Remote) -> Result<(), Ending> {
    let mut config = Config::default();
    config.keys = vec![ssh_config::host_key()?];
    config.inactivity_timeout = None;
    config.preferred.kex = KEY_EXCHANGES.into();
    config.preferred.cipher = CIPHERS.into();
    // Window updates queue up behind input that nothing reads, and a full queue would stall the
    // output too.
    config.channel_buffer_size = 1 << 24;

    let (from, to) = rmcp::transport::io::stdio_pipes();
    let started = run_stream(
        Arc::new(config),
        tokio::io::join(from, to),
        Proxy { remote },
    )
    .await;
    let connection = started.map_err(|error| {
        Ending::not_started(format!(
            "no SSH client spoke ({error}): --proxy is for ProxyCommand"
        ))
    })?;

    // A client that leaves without a word has nobody left to tell.
    let _ = connection.await;
    Ok(())
}
