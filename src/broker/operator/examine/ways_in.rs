//! Trying, with the host's own credential, what a thief of it would.

use memchr::memmem;
use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelOpenFailure, Error};

use crate::broker::transport::{Connection, open_session};

/// A shell answers this with `SUM_ANSWER`, which is nowhere in what is sent.
const SUM: &str = "echo corvid-$((6*7))\n";
const SUM_ANSWER: &[u8] = b"corvid-42";
/// SFTP's first packet, and how its answer goes on after the length.
const SFTP_INIT: &[u8] = &[0, 0, 0, 5, 1, 0, 0, 0, 3];
const SFTP_VERSION: &[u8] = &[2, 0, 0, 0, 3];
const MAX_OUTPUT: usize = 1 << 20;

#[derive(PartialEq)]
pub enum Way {
    Open,
    Closed,
}

/// `port` is sshd's.
pub async fn try_all(
    connection: &Connection,
    port: u16,
) -> Result<[(&'static str, Way); 6], Error> {
    Ok([
        (
            "a command for the account's shell",
            try_command(connection).await?,
        ),
        ("a shell", try_shell(connection).await?),
        ("SFTP", try_sftp(connection).await?),
        ("a terminal", try_terminal(connection).await?),
        (
            "local forwarding",
            try_local_forwarding(connection, port).await?,
        ),
        ("remote forwarding", try_remote_forwarding(connection).await),
    ])
}

async fn try_command(connection: &Connection) -> Result<Way, Error> {
    let channel = open_session(connection).await?;
    channel.exec(true, SUM).await?;
    Ok(open_if_it_answers(channel, b"", SUM_ANSWER).await)
}

async fn try_shell(connection: &Connection) -> Result<Way, Error> {
    let channel = open_session(connection).await?;
    channel.request_shell(true).await?;
    Ok(open_if_it_answers(channel, SUM.as_bytes(), SUM_ANSWER).await)
}

async fn try_sftp(connection: &Connection) -> Result<Way, Error> {
    let channel = open_session(connection).await?;
    channel.request_subsystem(true, "sftp").await?;
    Ok(open_if_it_answers(channel, SFTP_INIT, SFTP_VERSION).await)
}

async fn try_terminal(connection: &Connection) -> Result<Way, Error> {
    let mut channel = open_session(connection).await?;
    channel.request_pty(true, "dumb", 80, 24, 0, 0, &[]).await?;

    let way = open_if_granted(&mut channel).await;
    channel.close().await?;
    Ok(way)
}

/// It is aimed at sshd itself. Any failure but a prohibition means that sshd tried.
async fn try_local_forwarding(connection: &Connection, port: u16) -> Result<Way, Error> {
    let opening = connection.channel_open_direct_tcpip("127.0.0.1", port.into(), "127.0.0.1", 0);
    match opening.await {
        Ok(channel) => {
            channel.close().await?;
            Ok(Way::Open)
        }
        Err(Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
            Ok(Way::Closed)
        }
        Err(_) => Ok(Way::Open),
    }
}

async fn try_remote_forwarding(connection: &Connection) -> Way {
    match connection.tcpip_forward("127.0.0.1", 0).await {
        Ok(_) => Way::Open,
        Err(_) => Way::Closed,
    }
}

/// sshd grants a request even when it starts the forced command instead, so only the answer tells.
async fn open_if_it_answers(mut channel: Channel<Msg>, input: &[u8], answer: &[u8]) -> Way {
    let mut output = Vec::new();
    if open_if_granted(&mut channel).await == Way::Open {
        output = output_for(&mut channel, input).await;
    }
    let _ = channel.close().await;

    match memmem::find(&output, answer) {
        Some(_) => Way::Open,
        None => Way::Closed,
    }
}

async fn open_if_granted(channel: &mut Channel<Msg>) -> Way {
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => return Way::Open,
            Some(ChannelMsg::Failure) | None => return Way::Closed,
            Some(_) => {}
        }
    }
}

async fn output_for(channel: &mut Channel<Msg>, input: &[u8]) -> Vec<u8> {
    // The gate may have refused and gone by now.
    let _ = channel.data(input).await;
    // An SFTP server that meets the end of its input drops the answer that it has not sent yet.
    if input != SFTP_INIT {
        let _ = channel.eof().await;
    }

    let mut output = Vec::new();
    while let Some(message) = channel.wait().await
        && output.len() < MAX_OUTPUT
    {
        if let ChannelMsg::Data { data } = message {
            output.extend_from_slice(&data);
            let _ = channel.eof().await;
        }
    }
    output
}
