//! Asking a server where a line's paths lead, before the operator is asked about it.

use std::rc::Rc;

use tokio::time::timeout;

use super::admission::Admitted;
use super::servers::Servers;
use crate::broker::transport::{Event, Link, Session, Stage, plain};
use crate::core::line::Refusal;
use crate::core::policy::resolve::Resolution;
use crate::core::wire::link::{Call, Input, ToGate};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CallId, Ending, Outcome};

/// The most that a server may say about one line's paths.
const MAX_ANSWER: usize = 8 << 20;

/// Proof that the paths of a call are known, if the operator may be asked about it.
pub struct Resolved(pub(super) Admitted);

enum Answer {
    Resolved(Resolution),
    Ended(Ending),
    Lost(String),
}

pub(super) async fn ask(servers: &Servers, call: &Admitted) -> Result<Resolution, Ending> {
    let limit = call.permit().timeout() + servers.applied.policy().connect_timeout;
    let Ok(result) = timeout(limit, ask_until_answered(servers, call)).await else {
        let message = format!(
            "{} did not say in time where the paths lead",
            call.host().name
        );
        return Err(Ending::not_started(message));
    };
    result
}

async fn ask_until_answered(servers: &Servers, call: &Admitted) -> Result<Resolution, Ending> {
    let host = call.host();
    let mut may_repeat = true;

    loop {
        let session = servers.links.session(host, Stage::of(call.permit())).await;
        let session = session.map_err(Ending::not_started)?;

        let answer = match &session {
            Session::Gate(link) => ask_gate(servers, link, call).await?,
            Session::Plain(remote) => {
                match plain::resolve(remote, call.permit(), call.line()).await {
                    Some(Ok(resolution)) if is_too_large(&resolution) => {
                        return Err(too_many_paths(call));
                    }
                    Some(Ok(resolution)) => Answer::Resolved(resolution),
                    Some(Err(ending)) => Answer::Ended(ending),
                    None => Answer::Lost("the connection closed".into()),
                }
            }
        };

        let reason = match answer {
            Answer::Resolved(resolution) => return Ok(resolution),
            Answer::Ended(ending) if ending.outcome == Outcome::Refused => {
                return Err(servers.heard(&session, host, ending));
            }
            Answer::Ended(ending) => {
                return Err(Ending::not_started(ending.message.unwrap_or_default()));
            }
            Answer::Lost(reason) => reason,
        };

        // The link may have gone stale while it was idle.
        servers.links.discard(&session);
        if !may_repeat {
            let message = format!("the link to {} was lost ({reason})", host.name);
            return Err(Ending::not_started(message));
        }
        may_repeat = false;
    }
}

/// The signature is for resolving only, so the gate cannot take it as leave to run the line.
async fn ask_gate(servers: &Servers, link: &Rc<Link>, call: &Admitted) -> Result<Answer, Ending> {
    let permit = call.permit();
    let id = CallId::random();

    let mut message = Call::new(
        id,
        call.line(),
        permit.class(),
        Input::None,
        permit.timeout(),
    );
    let purpose = Purpose::to_resolve(&message);
    message.signature = servers
        .signer
        .sign(purpose, call.host(), &link.hello.challenge, id);
    let exchange = link.begin(id, &ToGate::Resolve(message));

    let mut json = Vec::new();
    loop {
        match exchange.next().await {
            Event::Output(_, bytes) if json.len() < MAX_ANSWER => json.extend(bytes),
            Event::Output(..) => {
                exchange.cancel();
                return Err(too_many_paths(call));
            }
            Event::End(ending) if ending.outcome == Outcome::Done => {
                return Ok(Answer::Resolved(parse(&json, call)?));
            }
            Event::End(ending) => return Ok(Answer::Ended(ending)),
            Event::Lost(reason) => return Ok(Answer::Lost(reason)),
        }
    }
}

/// With a step too few, a command's paths would be shown under another's name.
fn parse(json: &[u8], call: &Admitted) -> Result<Resolution, Ending> {
    if let Ok(resolution) = serde_json::from_slice::<Resolution>(json)
        && resolution.steps.len() == call.permit().script().commands().count()
    {
        return Ok(resolution);
    }
    Err(Ending::not_started(
        "the gate's account of the line's paths is malformed",
    ))
}

fn is_too_large(resolution: &Resolution) -> bool {
    serde_json::to_vec(resolution).is_ok_and(|json| json.len() > MAX_ANSWER)
}

fn too_many_paths(call: &Admitted) -> Ending {
    let reason = "it names too many paths to put before an operator";
    Refusal::new(call.line(), reason)
        .hint("their folder, or a narrower pattern")
        .into()
}
