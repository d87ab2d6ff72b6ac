//! What a broker may ask on a link beside running a line.

use crate::core::wire::link::Call;
use crate::core::wire::statement::{Purpose, Signature};
use crate::core::wire::{CallId, Ending, Outcome};
use crate::gate::caller::{Caller, Challenge, Gone};
use crate::gate::owners::Gate;
use crate::gate::state::{Decision, Detail, Durability, Event, Log, Mode};
use crate::gate::stop::check_no_shortage;
use crate::gate::trust::ToResolve;

/// Says where a line's paths lead, before the operator is asked about it. The resolution goes back
/// as the call's output.
pub fn resolve(gate: &Gate, call: &Call, caller: &dyn Caller) -> Ending {
    let mut resolution = check_and_resolve(gate, call, caller);
    if let Err(shortage) = check_no_shortage() {
        resolution = Err(shortage);
    }

    let mut entry = gate.log.entry(Event::Resolve, Mode::Link, call.id);
    entry.line.clone_from(&call.line);
    entry.decision = match resolution {
        Ok(_) => Some(Decision::Allow),
        Err(_) => Some(Decision::Refuse),
    };
    entry.shorten();
    if let Err(reason) = gate.log.write(&mut entry, Durability::JournalOrFile) {
        return Ending::not_started(reason);
    }

    let bytes = match resolution {
        Ok(bytes) => bytes,
        Err(ending) => return ending,
    };
    match caller.output_all(&bytes) {
        Ok(()) => Ending::done(0),
        Err(Gone) => Ending::not_started("its caller has gone"),
    }
}

fn check_and_resolve(gate: &Gate, call: &Call, caller: &dyn Caller) -> Result<Vec<u8>, Ending> {
    let received = gate.trust.receive::<ToResolve>(call, caller.challenge())?;
    let permitted = received.judge()?;
    let authorised = gate.trust.authorise(permitted)?;

    let resolution = gate.runner.resolve(&authorised)?;
    serde_json::to_vec(&resolution).map_err(Ending::not_started)
}

/// Says how a write ended. Only a signer may ask, since asking stops a write that has yet to start.
pub fn query(
    gate: &Gate,
    challenge: &Challenge,
    id: CallId,
    signature: Option<&Signature>,
) -> Ending {
    match gate
        .trust
        .signers
        .verify(Purpose::Query, challenge, id, signature)
    {
        Ok(()) => gate.claims.query(id, &gate.log),
        Err(reason) => Ending::new(Outcome::Unknown, reason),
    }
}

/// Only a signer may learn from the record what others typed.
pub fn detail_for(
    gate: &Gate,
    challenge: &Challenge,
    id: CallId,
    signature: Option<&Signature>,
) -> Detail {
    match gate
        .trust
        .signers
        .verify(Purpose::Record, challenge, id, signature)
    {
        Ok(()) => Detail::Whole,
        Err(_) => Detail::WithoutLines,
    }
}

/// Sends the whole record, oldest first, for `audit reconcile`.
pub fn send_record(gate: &Gate, id: CallId, detail: Detail, caller: &dyn Caller) -> Ending {
    match log_and_send_record(gate, id, detail, caller) {
        Ok(()) => Ending::done(0),
        Err(reason) => Ending::not_started(reason),
    }
}

fn log_and_send_record(
    gate: &Gate,
    id: CallId,
    detail: Detail,
    caller: &dyn Caller,
) -> Result<(), String> {
    // A gate whose role cannot be used serves nothing.
    gate.trust.role_file.load()?;

    // Root's record holds the calls of every account.
    if gate.accounts.is_root_stage() {
        return Err("the root stage does not send its record".into());
    }

    let mut entry = gate.log.entry(Event::Record, Mode::Link, id);
    gate.log.write(&mut entry, Durability::OnDisk)?;

    for name in Log::FILES {
        let _ = caller.output_all(&gate.log.read(name, detail)?);
    }
    Ok(())
}
