//! Judging a file operation's path, and reporting how the operation went.

use std::io;
use std::path::Path;

use super::destination::Destinations;
use super::put::Put;
use super::read::Reading;
use super::stopped::Stopped;
use crate::core::policy::Sight;
use crate::core::policy::file::{FileOp, Part, Verb};
use crate::core::wire::{Ending, Failure};
use crate::gate::confine::{Checked, Judged, Scope};
use crate::gate::state::StateFolder;
use crate::gate::stdio::Stdio;
use crate::gate::trust::Controls;
use crate::os::{self, Account};

pub struct FileServer<'a> {
    pub scope: Scope<'a>,
    pub stdio: &'a Stdio,
    pub account: &'a Account,
    pub controls: &'a Controls,
    pub state_folder: &'a StateFolder,
}

impl FileServer<'_> {
    pub fn serve(&self, op: &FileOp) -> Result<Ending, Ending> {
        let judged = self
            .scope
            .judge(Path::new(&op.path), op.path_use(), &op.spared())?;
        for step in self.scope.state.permit.script().commands() {
            self.scope.check_shown(step, &judged)?;
        }

        match self.perform(op, &judged) {
            Ok(()) => Ok(Ending::done(0)),
            Err(Stopped::Ended(ending)) => Err(ending),
            Err(Stopped::Failed(error)) => Ok(self.report(op, &error)),
        }
    }

    fn perform(&self, op: &FileOp, judged: &Judged) -> Result<(), Stopped> {
        let reading = Reading {
            scope: self.scope,
            op,
            judged,
            stdout: &self.stdio.stdout,
        };

        match &op.verb {
            Verb::Stat { follow: true } => reading.stat_target(),
            Verb::Stat { follow: false } => reading.stat_name(),
            Verb::List => reading.list(),
            Verb::Get(part) => reading.get(*part, Sight::Views),
            Verb::Copy => reading.get(Part::Whole, Sight::ExactOrNothing),
            Verb::Probe { .. } => {
                self.destinations(op)
                    .examine(&self.known(op, judged)?.real)?;
                Ok(())
            }
            Verb::Put { .. } => {
                let put = Put {
                    scope: self.scope,
                    op,
                    checked: self.known(op, judged)?,
                    destinations: self.destinations(op),
                    state_folder: self.state_folder,
                };
                put.perform(self.stdio)
            }
        }
    }

    fn known<'j>(&self, op: &FileOp, judged: &'j Judged) -> Result<&'j Checked, Stopped> {
        match judged {
            Judged::Known(checked) => Ok(checked),
            Judged::LeadsNowhereKnown => Err(self.scope.bounds.outside(&op.path).into()),
        }
    }

    fn destinations<'s>(&'s self, op: &'s FileOp) -> Destinations<'s> {
        Destinations {
            op,
            account: self.account,
            controls: self.controls,
            write_roots: &self.scope.bounds.write,
        }
    }

    fn report(&self, op: &FileOp, error: &io::Error) -> Ending {
        let message = format!("corvid-gate: {}: {error}\n", op.path);
        let _ = os::write_all(&self.stdio.stderr, message.as_bytes());

        Ending::failed(match error.kind() {
            io::ErrorKind::NotFound => Failure::NotFound,
            io::ErrorKind::PermissionDenied => Failure::PermissionDenied,
            _ => Failure::Other,
        })
    }
}
