//! The one path that every call takes, in either mode.

use std::os::fd::OwnedFd;

use super::caller::Caller;
use super::exec::Ran;
use super::owners::Gate;
use super::state::CallRecord;
use super::trust::{Authorised, ToRun};
use crate::core::wire::Ending;
use crate::core::wire::link::{Call, Input};

/// Runs a call, and hands its ending to `finish` before the tidying that the caller need not wait
/// for: a write's outcome is in its claim by then, and the start entry shows any call.
pub fn serve(gate: &Gate, call: &Call, caller: &dyn Caller, finish: impl FnOnce(&Ending)) {
    let mut record = CallRecord::new(&gate.log, call, caller);

    match check_and_run(gate, call, caller, &mut record) {
        Ok(mut ran) => {
            let argv = ran.take_argv();
            let end = record.end_after_running(ran.ending(), argv);
            finish(ran.ending());
            end.write();
        }
        Err(ending) => {
            let end = record.end_without_running(&ending);
            finish(&ending);
            end.write();
        }
    }
}

/// Each step makes a value that only it can make, and that the next step needs.
fn check_and_run(
    gate: &Gate,
    call: &Call,
    caller: &dyn Caller,
    record: &mut CallRecord,
) -> Result<Ran, Ending> {
    let received = gate.trust.receive::<ToRun>(call, caller.challenge())?;
    let permitted = received.judge()?;
    record.describe(permitted.permit());

    let authorised = gate.trust.authorise(permitted)?;
    let input = take_input(&authorised, caller)?;

    let claimed = gate.claims.take(authorised)?;
    let recorded = record.start(claimed)?;

    Ok(gate.runner.run(recorded, input, caller))
}

/// This comes before the claim, so that a command's input which is not what was signed uses up no
/// id.
fn take_input(
    authorised: &Authorised<ToRun>,
    caller: &dyn Caller,
) -> Result<Option<OwnedFd>, Ending> {
    let permit = authorised.permit();
    if !permit.takes_input() {
        return Ok(None);
    }

    // A put checks the hash itself, before its file gets a name, so the content need not be held
    // in memory.
    if permit.file().is_some() {
        return caller.input(Input::Streamed);
    }
    caller.input(authorised.call().input)
}
