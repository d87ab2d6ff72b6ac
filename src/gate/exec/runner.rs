//! The way in: nothing runs but a call that has been recorded.

use std::io;
use std::os::fd::OwnedFd;
use std::thread;
use std::time::Duration;

use super::backend::{LocalBackend, Machine};
use super::output::{self, Pump};
use super::trace::Trace;
use crate::core::eval;
use crate::core::policy::resolve::{Resolution, resolve};
use crate::core::wire::Ending;
use crate::gate::accounts::Accounts;
use crate::gate::caller::Caller;
use crate::gate::kernel::{at_once, bounds_of};
use crate::gate::landlock::Landlock;
use crate::gate::state::{Recorded, StateFolder};
use crate::gate::stdio::{Stdio, output_pipe};
use crate::gate::stop::{Deadline, check_no_shortage};
use crate::gate::trust::{Authorised, Controls, ToResolve};

pub struct Runner(Machine);

/// The line has had its turn, and a write's outcome is in its claim. Dropping this removes the
/// temporary folders that were left.
pub struct Ran {
    ending: Ending,
    trace: Trace,
}

impl Runner {
    pub fn new(
        accounts: Accounts,
        landlock: Landlock,
        controls: Controls,
        state_folder: StateFolder,
    ) -> Runner {
        Runner(Machine {
            accounts,
            landlock,
            controls,
            state_folder,
        })
    }

    pub fn run(&self, recorded: Recorded, input: Option<OwnedFd>, caller: &dyn Caller) -> Ran {
        let ran = self
            .run_with_output(&recorded, input, caller)
            .unwrap_or_else(|error| Ran {
                ending: Ending::not_started(format!("the gate is out of resources: {error}")),
                trace: Trace::default(),
            });

        recorded.finish(&ran.ending);
        ran
    }

    /// Output is carried by a thread of its own, so that a slow reader cannot delay the deadline.
    fn run_with_output(
        &self,
        recorded: &Recorded,
        input: Option<OwnedFd>,
        caller: &dyn Caller,
    ) -> io::Result<Ran> {
        let permit = recorded.permit();
        let (stdout_reader, stdout) = output_pipe()?;
        let (stderr_reader, stderr) = output_pipe()?;
        let (over, running) = io::pipe()?;
        let pump = Pump::new(caller, permit);

        thread::scope(|scope| {
            let carry = || pump.run(stdout_reader, stderr_reader, over);
            let pumping = thread::Builder::new().spawn_scoped(scope, carry)?;

            let promised = recorded.call().input;
            let stdio = Stdio {
                input,
                promised,
                stdout,
                stderr,
            };
            let mut ran = self.evaluate(recorded, &stdio, caller);

            drop(running);
            if let Ok(Some(reason)) = pumping.join() {
                output::mark_as_cut(&mut ran.ending, reason, permit.class());
            }
            Ok(ran)
        })
    }

    fn evaluate(&self, recorded: &Recorded, stdio: &Stdio, caller: &dyn Caller) -> Ran {
        let permit = recorded.permit();
        let call = recorded.call();

        // The caller can shorten the role's timeout, and cannot lengthen it.
        let timeout = permit.timeout();
        let allowed = timeout.min(Duration::from_millis(call.timeout_ms));
        let deadline = Deadline {
            stop: caller.stop(),
            at: recorded.began() + allowed,
            timeout,
        };

        let backend = LocalBackend::new(&self.0, permit, stdio, deadline);
        let mut evaluated = at_once(eval::run(permit, &backend, call.paths));
        if let Err(shortage) = check_no_shortage() {
            evaluated.ending = shortage;
            evaluated.notices.clear();
        }

        let (trace, viewed) = backend.finish();
        let mut ending = evaluated.into_ending();
        if let Some(notice) = viewed.into_notice() {
            ending.notices.push(notice);
        }
        ending.confinement = trace.confinement();
        Ran { ending, trace }
    }

    /// Where a line's paths lead now. Nothing runs.
    pub fn resolve(&self, authorised: &Authorised<ToResolve>) -> Result<Resolution, Ending> {
        let machine = &self.0;
        let permit = authorised.permit();
        let bounds = bounds_of(permit.role(), machine.home());
        let (_, start) = machine.start_folder()?;

        let resolving = resolve(permit, &bounds, &start, |step| machine.kernel_for(step));
        Ok(at_once(resolving)?)
    }
}

impl Ran {
    pub fn ending(&self) -> &Ending {
        &self.ending
    }

    /// Each program that was started, with the arguments that it really got.
    pub fn take_argv(&mut self) -> Vec<Vec<String>> {
        std::mem::take(&mut self.trace.argv)
    }
}
