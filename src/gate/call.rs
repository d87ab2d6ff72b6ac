//! The one path that every call takes, in either mode: load, judge, authorise, record, run, record.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use super::claim::Claim;
use super::record::{End, Entry};
use super::stop::{Stop, check_no_shortage};
use super::{Gate, output, signers};
use crate::core::line::Refusal;
use crate::core::policy::{Class, Permit, judge};
use crate::core::wire::link::{Call, Input};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{Ending, Outcome, Stream};

/// The other end of a call.
pub trait Caller: Sync {
    /// What signatures must cover. One-shot mode has none, so nothing in it is signed.
    fn challenge(&self) -> Option<&[u8; 32]>;
    /// Standard input. Input that was hashed has been checked against its hash.
    fn input(&self, input: Input) -> Result<Option<OwnedFd>, Ending>;
    /// Waits until the caller has room. False if it has gone.
    fn output(&self, stream: Stream, bytes: &[u8]) -> bool;
    fn stop(&self) -> &Stop;
}

/// Runs a call, and hands its ending to `finish` before the tidying that the caller need not wait for.
pub fn serve(gate: &Gate, call: &Call, caller: &dyn Caller, finish: impl FnOnce(&Ending)) {
    let began = Instant::now();
    let mut entry = Entry::new(
        gate,
        "start",
        caller.challenge().map_or("one-shot", |_| "link"),
        call.id,
    );
    entry.line.clone_from(&call.line);
    let admitted = admit(gate, call, caller, &mut entry);
    entry.decision = Some(if admitted.is_ok() { "allow" } else { "refuse" });
    if admitted.is_err() {
        entry.shorten();
    }
    let writes = admitted
        .as_ref()
        .is_ok_and(|admitted| admitted.claim.is_some());
    let recorded = gate
        .record
        .write(&mut entry, writes)
        .map_err(Ending::not_started);
    let mut litter = Vec::new();
    let ending = match admitted {
        Err(ending) => ending,
        Ok(Admitted {
            permit,
            input,
            claim,
        }) => {
            let deadline = began + permit.timeout().min(Duration::from_millis(call.timeout_ms));
            let ran = recorded.map(|()| output::run(gate, &permit, caller, call, input, deadline));
            let ending = ran.map_or_else(
                |ending| ending,
                |ran| {
                    (entry.argv, litter) = (ran.argv, ran.litter);
                    ran.ending
                },
            );
            claim.into_iter().for_each(|claim| claim.finish(&ending));
            ending
        }
    };
    entry.event = "end";
    entry.shorten();
    entry.decision = entry.decision.map(|decision| {
        if ending.outcome == Outcome::Refused {
            "refuse"
        } else {
            decision
        }
    });
    entry.end = Some(End {
        outcome: ending.outcome,
        exit: ending.exit_code(),
        duration_ms: began.elapsed().as_millis(),
        reason: ending.message.clone(),
        confinement: ending.confinement.clone(),
        notices: ending.notices.len(),
    });
    // The caller need not wait for this: a write's outcome is in its claim, and the start entry shows any call.
    finish(&ending);
    let _ = gate.record.write(&mut entry, false);
    drop(litter);
}

struct Admitted {
    permit: Permit,
    input: Option<OwnedFd>,
    /// Held by a write.
    claim: Option<Claim>,
}

fn admit(
    gate: &Gate,
    call: &Call,
    caller: &dyn Caller,
    entry: &mut Entry,
) -> Result<Admitted, Ending> {
    let permit = judge_by_role(gate, &call.line)?;
    (entry.class, entry.template, entry.argv) =
        (Some(permit.class()), permit.templates(), permit.argv());
    let authorised = authorise(gate, call, Purpose::to_run(call), caller, &permit);
    check_no_shortage()?;
    authorised?;

    // A put checks the hash itself, before its file gets a name, so it need not hold the content in memory.
    let kind = if permit.file().is_some() {
        Input::Streamed
    } else {
        call.input
    };
    let input = if permit.takes_input() {
        caller.input(kind)?
    } else {
        None
    };
    if permit.class().max(call.class) == Class::Read {
        return Ok(Admitted {
            permit,
            input,
            claim: None,
        });
    }
    let claim = Claim::take(&gate.record, call.id)
        .map_err(|error| Ending::not_started(gate.record.failure(&error)))?;
    let used = || {
        Refusal::new(
            call.id,
            "this id has been used, and a write runs at most once",
        )
        .hint("make a new call")
    };
    Ok(Admitted {
        permit,
        input,
        claim: Some(claim.ok_or_else(used)?),
    })
}

pub fn judge_by_role(gate: &Gate, line: &str) -> Result<Permit, Ending> {
    let unusable = |error| {
        Ending::new(
            Outcome::Refused,
            format!("refused: the server's role cannot be used: {error}"),
        )
    };
    let role = gate.load_role();
    check_no_shortage()?;
    Ok(judge(&role.map_err(unusable)?, line)?)
}

pub fn authorise(
    gate: &Gate,
    call: &Call,
    purpose: Purpose,
    caller: &dyn Caller,
    permit: &Permit,
) -> Result<(), Refusal> {
    let refuse = |reason: String| Refusal::new(&call.line, reason);
    let (class, role) = (permit.class(), permit.role());
    if gate.landlock_abi == 0 && !role.allow_without_landlock {
        return Err(refuse("this server's kernel has no Landlock, so the command cannot be confined".into())
            .hint("an operator can enable Landlock (lsm=landlock,...), or set allow_without_landlock = true"));
    }
    let is_signed = call.signature.is_some() || !role.allow_unsigned_writes;
    // A resolution is no call, so `audit reconcile` would not show one that a stolen login key asked for.
    let needs_signature =
        matches!(purpose, Purpose::Resolve { .. }) || (class > Class::Read && is_signed);
    if needs_signature {
        let unsigned = || {
            refuse(format!(
                "its class is {class}, and the login key alone allows only reads"
            ))
        };
        let challenge = caller
            .challenge()
            .ok_or_else(|| unsigned().hint("send it through corvid-ssh"))?;
        if class > call.class {
            return Err(refuse(format!(
                "the server's role gives this the class {class}, but it was sent as {}",
                call.class
            ))
            .hint("an operator must bring the two copies of the role into line"));
        }
        signers::verify(gate, purpose, challenge, call.id, &call.signature).map_err(refuse)?;
    }
    if permit.needs_root() != gate.root.is_some() {
        return Err(refuse(
            "a line with sudo runs only in the root stage, and no other line does".into(),
        ));
    }
    Ok(())
}
