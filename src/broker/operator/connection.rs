//! One connection from `corvid-admin`. Nothing is done, or told, before the passphrase is proved.

use std::io;
use std::time::Duration;

use serde::Serialize;
use serde_bytes::ByteBuf;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::powers::Operator;
use super::requests;
use crate::broker::config::user_name;
use crate::broker::vault::Keys;
use crate::core::wire::audit::{Decision, Event, Record};
use crate::core::wire::frame;
use crate::core::wire::session::{Greeting, MAX_MESSAGE, Session, VERSION};
use crate::os;

/// A person may be typing the passphrase.
const PROOF_TIMEOUT: Duration = Duration::from_secs(300);
/// The most bytes that are read from a peer who has proved nothing.
const MAX_PROOF: usize = 256;

/// `uid` comes from the kernel. It only names the operator in the audit log.
pub async fn serve(
    operator: &'static Operator,
    mut stream: UnixStream,
    uid: u32,
) -> io::Result<()> {
    let keys = operator.editor.keys();
    let Some(mut session) = authenticate(&mut stream, &keys).await? else {
        let _ = operator.recorder.append(wrong_passphrase(uid));
        return send(&mut stream, &ByteBuf::new()).await;
    };
    send(&mut stream, &session.seal(&())?).await?;

    while let Ok(sealed) = frame::read_async::<ByteBuf>(&mut stream, MAX_MESSAGE).await {
        // A session ends with the passphrase that opened it.
        if !operator.editor.still_has(&keys) {
            break;
        }

        let request = session.open(&sealed)?;
        let reply = requests::answer(operator, request, uid).await;
        send(&mut stream, &session.seal(&reply)?).await?;
    }
    Ok(())
}

/// None if the peer does not know the passphrase. The challenge is fresh, so that a recorded proof
/// is of no use.
async fn authenticate(stream: &mut UnixStream, keys: &Keys) -> io::Result<Option<Session>> {
    let challenge = os::random();
    let greeting = Greeting {
        version: VERSION,
        kdf: keys.kdf.clone(),
        challenge,
    };
    send(stream, &greeting).await?;

    let answer = frame::read_async(stream, MAX_PROOF);
    let (theirs, proof): ([u8; 32], ByteBuf) = timeout(PROOF_TIMEOUT, answer).await??;

    let mut session = Session::for_broker(&keys.master, &challenge, &theirs)?;
    if session.open::<()>(&proof).is_err() {
        return Ok(None);
    }
    Ok(Some(session))
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&frame::encode(message)).await
}

fn wrong_passphrase(uid: u32) -> Record {
    Record {
        event: Event::Operator,
        profile: user_name(uid),
        line: "unlock".into(),
        decision: Some(Decision::Refuse),
        reason: Some("wrong passphrase".into()),
        ..Record::default()
    }
}
