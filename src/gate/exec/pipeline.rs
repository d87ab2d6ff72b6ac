//! Wiring the commands of a pipeline to each other and to the line's streams, and starting them.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::thread;

use super::prepare::Prepared;
use super::process::Process;
use super::supervise::Supervisor;
use super::trace::Trace;
use crate::core::eval::{Printed, State};
use crate::core::line::{Sink, Streams};
use crate::core::policy::{Prints, Step};
use crate::gate::confine::hiding::HidingPipe;
use crate::gate::paths::Folder;
use crate::gate::stdio::Stdio;

/// One command of a pipeline, all of whose paths have been judged.
pub struct Job<'a> {
    pub step: &'a Step,
    pub ready: Ready<'a>,
}

pub enum Ready<'a> {
    Program {
        prepared: Box<Prepared<'a>>,
        /// The file of its `<`.
        input: Option<OwnedFd>,
    },
    Printed(Printed),
}

pub struct Wiring<'a> {
    pub stdio: &'a Stdio,
    pub state: &'a State<'a, Folder>,
}

/// What one command's streams can be joined to.
struct Ends<'a> {
    stdio: &'a Stdio,
    null: &'a OwnedFd,
    /// The pipes from the command before it, and to the command after it.
    from_previous: Option<OwnedFd>,
    to_next: Option<OwnedFd>,
}

/// What a program writes to, and the threads that hide secrets on the way from there.
struct Outputs {
    stdout: OwnedFd,
    stderr: OwnedFd,
    hiding: Vec<HidingPipe>,
}

impl Wiring<'_> {
    /// Gives the last command's status if it needed no process. Each process goes to the
    /// `supervisor` as it starts, so that a later failure leaves none unwatched.
    pub fn start<'a>(
        &self,
        jobs: Vec<Job<'a>>,
        supervisor: &mut Supervisor<'a>,
        trace: &mut Trace,
    ) -> io::Result<Option<u8>> {
        let null = OwnedFd::from(
            OpenOptions::new()
                .read(true)
                .write(true)
                .open("/dev/null")?,
        );
        let count = jobs.len();
        let mut piped = None;
        let mut status = None;

        for (position, Job { step, ready }) in jobs.into_iter().enumerate() {
            let mut ends = Ends {
                stdio: self.stdio,
                null: &null,
                from_previous: piped.take(),
                to_next: None,
            };
            if position + 1 < count {
                let (reader, writer) = io::pipe()?;
                piped = Some(reader.into());
                ends.to_next = Some(writer.into());
            }

            match ready {
                Ready::Printed(printed) => {
                    ends.print(step.streams.stdout, printed.stdout)?;
                    ends.print(step.streams.stderr, printed.stderr)?;
                    status = Some(printed.status);
                }
                Ready::Program { prepared, input } => {
                    let stdin = input.as_ref().unwrap_or_else(|| ends.stdin_for(&prepared));
                    supervisor.add(self.start_program(step, *prepared, stdin, &ends, trace)?);
                    status = None;
                }
            }
        }
        Ok(status)
    }

    fn start_program<'a>(
        &self,
        step: &Step,
        prepared: Prepared<'a>,
        stdin: &OwnedFd,
        ends: &Ends,
        trace: &mut Trace,
    ) -> io::Result<Process<'a>> {
        let argv = prepared
            .argv
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let confinement = prepared.confined.describe();

        let Outputs {
            stdout,
            stderr,
            hiding,
        } = ends.outputs_for(&prepared, &step.streams)?;
        let process = Process::start(step, prepared, [stdin, &stdout, &stderr], hiding)?;

        self.state.note_started(step);
        trace.argv.push(argv);
        trace.confinements.insert(confinement);
        Ok(process)
    }
}

impl Ends<'_> {
    /// For a program with no `<`. Only the first of a pipeline can get the caller's own input.
    fn stdin_for(&self, prepared: &Prepared) -> &OwnedFd {
        match (&self.from_previous, &self.stdio.input) {
            (Some(pipe), _) => pipe,
            (None, Some(input)) if prepared.confined.run.reads_stdin => input,
            _ => self.null,
        }
    }

    fn sink(&self, sink: Sink) -> &OwnedFd {
        match sink {
            Sink::Stdout => self.to_next.as_ref().unwrap_or(&self.stdio.stdout),
            Sink::Stderr => &self.stdio.stderr,
            Sink::Null => self.null,
        }
    }

    /// Writes what a built-in printed. As in a shell, a reader that has gone is no failure.
    fn print(&self, sink: Sink, bytes: Vec<u8>) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut file = File::from(self.sink(sink).try_clone()?);

        // The command that reads the pipe has yet to start, so writing to it could block.
        if sink == Sink::Stdout && self.to_next.is_some() {
            thread::Builder::new().spawn(move || file.write_all(&bytes))?;
        } else {
            let _ = file.write_all(&bytes);
        }
        Ok(())
    }

    /// Secrets are hidden before any pipe, since the next command could disguise them.
    fn outputs_for(&self, prepared: &Prepared, streams: &Streams) -> io::Result<Outputs> {
        let mut hiding = Vec::new();
        let stdout = self.output(prepared, streams.stdout, prepared.prints, &mut hiding)?;

        // One pipe keeps what goes to one place in order.
        let stderr = if streams.stderr == streams.stdout {
            stdout.try_clone()?
        } else {
            let prints = prepared.prints.map(|_| Prints::Report);
            self.output(prepared, streams.stderr, prints, &mut hiding)?
        };
        Ok(Outputs {
            stdout,
            stderr,
            hiding,
        })
    }

    fn output(
        &self,
        prepared: &Prepared,
        sink: Sink,
        prints: Option<Prints>,
        hiding: &mut Vec<HidingPipe>,
    ) -> io::Result<OwnedFd> {
        let Some(prints) = prints else {
            return self.sink(sink).try_clone();
        };
        if sink == Sink::Null {
            return self.null.try_clone();
        }

        let confined = &prepared.confined;
        let role = confined.scope.role().clone();
        let hider = prints.hider(
            role,
            confined.run.syntax_named(),
            prepared.credentials.clone(),
        );

        let (pipe, writer) = HidingPipe::start(hider, self.sink(sink))?;
        hiding.push(pipe);
        Ok(writer)
    }
}
