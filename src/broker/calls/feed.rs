//! A call's input on its way to the server.

use std::future::pending;

use tokio::sync::mpsc::Receiver;

use super::input::{Spool, Stdin};
use super::job::Job;
use super::push::Commands;
use crate::broker::transport::Exchange;
use crate::core::line::Refusal;
use crate::core::wire::CHUNK;

/// Sends the input, counts it in `sent`, and then waits for ever. `push` judges the start of a
/// `git push`, of which nothing is sent unless it passes.
pub(super) async fn feed<Never>(
    exchange: &Exchange,
    job: &Job,
    push: Option<Commands>,
    stdin: &mut Stdin,
    sent: &mut u64,
) -> Never {
    let result = match stdin {
        Stdin::None => return pending().await,
        Stdin::Spooled(spool) => send_spooled(exchange, job, push, spool, sent).await,
        Stdin::Streamed(pieces) => send_streamed(exchange, push, pieces, sent).await,
    };

    match result {
        Ok(()) => exchange.end_input(),
        Err(reason) => job.stop(Refusal::new("(the push)", reason).into()),
    }
    pending().await
}

async fn send_spooled(
    exchange: &Exchange,
    job: &Job,
    push: Option<Commands>,
    spool: &Spool,
    sent: &mut u64,
) -> Result<(), String> {
    if let Some(mut commands) = push {
        commands.take(spool.bytes())?;
    }

    for piece in spool.bytes().chunks(CHUNK) {
        exchange.send_input(piece).await;
        *sent += piece.len() as u64;
        job.note_sent(*sent);
    }
    Ok(())
}

async fn send_streamed(
    exchange: &Exchange,
    mut push: Option<Commands>,
    pieces: &mut Receiver<Vec<u8>>,
    sent: &mut u64,
) -> Result<(), String> {
    while let Some(mut piece) = pieces.recv().await {
        if let Some(commands) = &mut push {
            let Some(held) = commands.take(&piece)? else {
                continue;
            };
            piece = held;
            push = None;
        }

        *sent += piece.len() as u64;
        exchange.send_input(&piece).await;
    }
    Ok(())
}
