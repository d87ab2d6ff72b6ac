//! Trying, with the host's own credential, what a thief of it would.

use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelOpenFailure};

use crate::broker::connect::{Connection, open_session};

/// A shell answers this with 42, which is nowhere in what is sent.
const SUM: &str = "echo corvid-$((6*7))\n";
/// SFTP's first packet, and how its answer goes on after the length.
const SFTP_INIT: &[u8] = &[0, 0, 0, 5, 1, 0, 0, 0, 3];
const SFTP_VERSION: &[u8] = &[2, 0, 0, 0, 3];

/// Each way in, and whether it works.
pub async fn try_all(
    connection: &Connection,
    port: u16,
) -> Result<[(&'static str, bool); 6], russh::Error> {
    let holds = |output: Vec<u8>, wanted: &[u8]| {
        output.windows(wanted.len()).any(|window| window == wanted)
    };
    let command = open_session(connection).await?;
    command.exec(true, SUM).await?;
    let command = holds(answer(command, b"").await?, b"corvid-42");
    let shell = open_session(connection).await?;
    shell.request_shell(true).await?;
    let shell = holds(answer(shell, SUM.as_bytes()).await?, b"corvid-42");
    let sftp = open_session(connection).await?;
    sftp.request_subsystem(true, "sftp").await?;
    let sftp = holds(answer(sftp, SFTP_INIT).await?, SFTP_VERSION);
    let mut terminal = open_session(connection).await?;
    terminal
        .request_pty(true, "dumb", 80, 24, 0, 0, &[])
        .await?;
    let has_terminal = is_granted(&mut terminal).await;
    terminal.close().await?;
    // It is aimed at sshd itself. Any failure but a prohibition means that sshd tried.
    let local = match connection
        .channel_open_direct_tcpip("127.0.0.1", port.into(), "127.0.0.1", 0)
        .await
    {
        Ok(channel) => channel.close().await.map(|()| true)?,
        Err(error) => !matches!(
            error,
            russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)
        ),
    };
    let remote = connection.tcpip_forward("127.0.0.1", 0).await.is_ok();
    Ok([
        ("a command for the account's shell", command),
        ("a shell", shell),
        ("SFTP", sftp),
        ("a terminal", has_terminal),
        ("local forwarding", local),
        ("remote forwarding", remote),
    ])
}

async fn is_granted(channel: &mut Channel<Msg>) -> bool {
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => return true,
            Some(ChannelMsg::Failure) | None => return false,
            Some(_) => {}
        }
    }
}

/// What a session prints for this input, as far as it could matter.
async fn answer(mut channel: Channel<Msg>, input: &[u8]) -> Result<Vec<u8>, russh::Error> {
    let mut output = Vec::new();
    if is_granted(&mut channel).await {
        // The gate may have refused and gone by now.
        let _ = channel.data(input).await;
        // An SFTP server that meets the end of its input drops the answer that it has not sent yet.
        if input != SFTP_INIT {
            let _ = channel.eof().await;
        }
        while let Some(message) = channel.wait().await
            && output.len() < 1 << 20
        {
            if let ChannelMsg::Data { data } = message {
                output.extend_from_slice(&data);
                let _ = channel.eof().await;
            }
        }
    }
    let _ = channel.close().await;
    Ok(output)
}
