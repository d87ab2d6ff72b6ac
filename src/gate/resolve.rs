//! Telling the broker where a line's paths lead, before the operator is asked about it.

use std::path::Path;

use super::Gate;
use super::call::{self, Caller};
use super::paths::{Kernel, at_once};
use super::record::Entry;
use super::stop::check_no_shortage;
use crate::core::line::Refusal;
use crate::core::policy::resolve::{self, Resolution};
use crate::core::policy::{Bounds, Permit};
use crate::core::wire::link::Call;
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CHUNK, Ending, Stream};

/// The resolution goes back as the call's output. Only the signer may ask.
pub fn serve(gate: &Gate, call: &Call, caller: &dyn Caller) -> Ending {
    let attempt = || {
        let permit = call::judge_by_role(gate, &call.line)?;
        call::authorise(gate, call, Purpose::to_resolve(call), caller, &permit)?;

        let bounds = gate.bounds(permit.role());
        let resolution = of(gate, &permit, &bounds, super::script::start_folder(gate)?.1)?;
        serde_json::to_vec(&resolution).map_err(Ending::not_started)
    };
    let result = attempt();
    let result = check_no_shortage().and(result);

    let mut entry = Entry::new(gate, "resolve", "link", call.id);
    entry.line.clone_from(&call.line);
    entry.decision = Some(if result.is_ok() { "allow" } else { "refuse" });
    entry.shorten();
    if let Err(error) = gate.record.write(&mut entry, false) {
        return Ending::not_started(error);
    }

    match result {
        Ok(bytes)
            if bytes
                .chunks(CHUNK)
                .all(|chunk| caller.output(Stream::Stdout, chunk)) =>
        {
            Ending::done(0)
        }
        Ok(_) => Ending::not_started("its caller has gone"),
        Err(ending) => ending,
    }
}

pub fn of(
    gate: &Gate,
    permit: &Permit,
    bounds: &Bounds,
    start: &Path,
) -> Result<Resolution, Refusal> {
    let server_for = |step: &_| Kernel {
        home: &gate.account.home,
        acting_as: Some(gate.account_for(step)),
    };
    at_once(resolve::resolve(permit, bounds, start, server_for))
}
