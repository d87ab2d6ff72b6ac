//! Starting a prepared command inside its sandbox, with its privileges and limits.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::sysinfo::sysinfo;

use super::prepare::Prepared;
use crate::core::policy::{Class, Confine, Limits, Run, Template};
use crate::os::{Child, Launch, Listener, Privilege};

/// A resource, with its soft and its hard limit.
type ResourceLimit = (Resource, u64, u64);

/// The listener is there if the command has a seccomp filter.
pub fn launch(
    prepared: &mut Prepared,
    stdio: [&OwnedFd; 3],
) -> io::Result<(Child, Option<Listener>)> {
    let confined = &mut prepared.confined;
    let run = confined.run;
    let permit = confined.scope.state.permit;

    let program = c_string(prepared.program.path.as_os_str())?;
    let mut argv = Vec::new();
    for word in &prepared.argv {
        argv.push(c_string(word)?);
    }
    let mut env = Vec::new();
    for (name, value) in &prepared.env {
        env.push(CString::new(
            [name.as_bytes(), b"=", value.as_encoded_bytes()].concat(),
        )?);
    }

    let launch = Launch {
        program: &program,
        argv: &argv,
        env: &env,
        cwd: confined.scope.cwd().as_fd(),
        stdio: stdio.map(AsFd::as_fd),
        account: confined.account,
        privilege: privilege_of(&run.template),
        limits: &resource_limits(run, permit.role().limits)?,
        filter: confined.seccomp_filter(),
        ruleset: confined.sandbox.take_ruleset(),
        // A write that is cut off may leave things half done, so it outlives a gate that dies.
        dies_with_gate: permit.class() == Class::Read,
    };
    launch
        .spawn()
        .map_err(|error| io::Error::other(format!("{}: {error}", run.typed)))
}

fn c_string(text: &OsStr) -> io::Result<CString> {
    Ok(CString::new(text.as_encoded_bytes())?)
}

/// Under sudo, a read keeps only those of root's powers that reading needs.
fn privilege_of(template: &Template) -> Privilege {
    match (template.class, template.confine) {
        (Class::Read, Confine::Seccomp) => Privilege::ReadProcesses,
        (Class::Read, _) => Privilege::ReadFiles,
        (Class::Write | Class::Admin, _) => Privilege::All,
    }
}

/// None is above the gate's own hard limit, which it could not raise.
fn resource_limits(run: &Run, limits: Limits) -> io::Result<Vec<ResourceLimit>> {
    // A core dump would put what the command has read into a file.
    let mut wanted = vec![(Resource::RLIMIT_CORE, 0, 0)];
    if run.template.class == Class::Read {
        wanted.extend(limits_of_a_read(run, limits)?);
    } else {
        wanted.push((Resource::RLIMIT_NOFILE, 1024, u64::MAX));
    }

    for (resource, soft, hard) in &mut wanted {
        let (_, own) = getrlimit(*resource)?;
        *soft = own.min(*soft);
        *hard = own.min(*hard);
    }
    Ok(wanted)
}

fn limits_of_a_read(run: &Run, limits: Limits) -> io::Result<Vec<ResourceLimit>> {
    let mut wanted = vec![
        (Resource::RLIMIT_NOFILE, 1024, 4096),
        (Resource::RLIMIT_DATA, limits.memory, limits.memory),
        (Resource::RLIMIT_FSIZE, limits.temp, limits.temp),
        (Resource::RLIMIT_STACK, 8 << 20, 64 << 20),
    ];

    // Such a command forks without asking the gate. This limit counts the whole account, so it is
    // only a backstop between samples.
    if run.needs.starts_programs() {
        let running = u64::from(sysinfo()?.process_count());
        let tasks = running + u64::from(limits.processes) + 2048;
        wanted.push((Resource::RLIMIT_NPROC, tasks, tasks));
    }
    Ok(wanted)
}
