//! Running shell text in one SSH session of a plain host.

use std::future::pending;

use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use tokio::time::sleep;

use super::conduit::Conduit;
use super::names;
use super::remote::Remote;
use crate::broker::transport::event::MAX_QUIET;
use crate::core::secrets::stream::Hider;
use crate::core::wire::{Ending, Outcome, Stream};

/// Output that is to be hidden is held whole, up to this.
const MAX_HIDDEN: usize = 16 << 20;

pub(super) struct Exec<'a> {
    pub remote: &'a Remote,
    pub conduit: &'a Conduit,
}

#[derive(Clone, Copy)]
pub(super) enum Stdin {
    OfCaller,
    Null,
}

impl Exec<'_> {
    /// Gives its exit status.
    pub async fn run(
        &self,
        line: &str,
        stdin: Stdin,
        hider: Option<&mut Hider>,
    ) -> Result<u8, Ending> {
        let (channel, _turn) = self.conduit.in_time(self.remote.session()).await?;
        let (mut from, to) = channel.split();
        to.exec(false, names::to_bytes(line))
            .await
            .map_err(Ending::not_started)?;

        let work = async {
            tokio::select! {
                result = self.relay(&mut from, hider) => result,
                never = self.feed(&to, stdin) => never,
                never = self.remote.keep_sftp_open() => never,
            }
        };
        let result = self.conduit.in_time(work).await;

        if result.is_err() {
            let _ = to.signal(Sig::KILL).await;
        }
        let _ = to.close().await;
        result
    }

    async fn feed<Never>(&self, to: &ChannelWriteHalf<Msg>, stdin: Stdin) -> Never {
        match stdin {
            Stdin::OfCaller => {
                while let Some(piece) = self.conduit.input().await {
                    if to.data_bytes(piece).await.is_err() {
                        break;
                    }
                }
                let _ = to.eof().await;
            }
            // The line has put its input aside, so these bytes reach no command.
            Stdin::Null => loop {
                sleep(MAX_QUIET).await;
                if to.data_bytes(vec![b'\n']).await.is_err() {
                    break;
                }
            },
        }
        pending().await
    }

    async fn relay(
        &self,
        from: &mut ChannelReadHalf,
        mut hider: Option<&mut Hider>,
    ) -> Result<u8, Ending> {
        let mut status = None;

        while let Some(message) = from.wait().await {
            match message {
                ChannelMsg::Data { data } => match &mut hider {
                    Some(hider) => hold(hider, &data)?,
                    None => self.conduit.output(Stream::Stdout, &data).await,
                },
                ChannelMsg::ExtendedData { data, .. } => {
                    self.conduit.output(Stream::Stderr, &data).await
                }
                ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status as u8),
                ChannelMsg::ExitSignal { .. } => status = Some(255),
                _ => {}
            }
        }

        if let Some(hider) = hider {
            self.conduit
                .output(Stream::Stdout, &hider.release_all())
                .await;
        }
        status.ok_or_else(no_status)
    }
}

fn hold(hider: &mut Hider, bytes: &[u8]) -> Result<(), Ending> {
    if hider.size() > MAX_HIDDEN {
        return Err(Ending::new(
            Outcome::Truncated,
            "truncated: too much output to hide at once",
        ));
    }
    hider.push(bytes);
    Ok(())
}

pub(super) fn no_status() -> Ending {
    Ending::new(Outcome::Unknown, "the session ended with no exit status")
}
