//! Wording the notices that say what a command asked for and did not get. Nothing here decides
//! what becomes of a call.

use std::path::Path;

use super::denial::{Denial, Exposure};
use super::sockets::MAX_SOCKET_PAIRS;
use crate::core::policy::{Class, Needs, Template, in_home};
use crate::gate::confine::command::Confined;

/// Programs try these in passing, and are none the worse without them.
const INCIDENTAL: &[&str] = &[
    "/dev/tty",
    "/dev/log",
    "/run/systemd/journal",
    "/run/systemd/userdb",
];
const MAX_NOTES: usize = 32;

/// How a command ended, as far as that decides which notices are worth giving.
#[derive(Clone, Copy, PartialEq)]
pub enum Conclusion {
    Succeeded,
    Failed,
    /// It failed, and its standard error does not reach the caller as it is.
    FailedUnheard,
}

#[derive(Default)]
pub struct Withheld(Vec<Note>);

#[derive(PartialEq)]
struct Note {
    what: String,
    remedy: Remedy,
    weight: Weight,
}

/// What would grant it.
#[derive(PartialEq)]
enum Remedy {
    Need(String),
    Setting(&'static str),
    Nothing,
}

/// When it is worth a notice.
#[derive(Clone, Copy, PartialEq)]
enum Weight {
    Always,
    /// Programs probe for it, and do without.
    IfItFails,
}

impl Withheld {
    pub fn note(&mut self, denial: &Denial, command: &Confined) {
        if self.0.len() >= MAX_NOTES || is_expected(denial, command) {
            return;
        }

        let note = Note {
            what: describe(denial, command),
            remedy: remedy_for(denial, command),
            weight: weight_of(denial, command),
        };
        if !self.0.contains(&note) {
            self.0.push(note);
        }
    }

    pub fn report(self, command: &Confined, conclusion: Conclusion) {
        let program = &command.run.typed;
        let template = &command.run.template;

        for Note {
            what,
            remedy,
            weight,
        } in self.0
        {
            if weight == Weight::IfItFails && conclusion == Conclusion::Succeeded {
                continue;
            }
            let name = &template.name;
            let remedy = remedy.worded_for(template);
            command.scope.notice(format!(
                "withheld from {program}: {what} (template {name}{remedy})"
            ));
        }
    }
}

/// Whether the program is known to try this, and to do without.
fn is_expected(denial: &Denial, command: &Confined) -> bool {
    match denial {
        Denial::Reading(path)
        | Denial::TryingToRead(path)
        | Denial::Writing(path)
        | Denial::Connecting(path) => {
            let mut probes = command.run.needs.probes.iter();
            probes.any(|probe| path.starts_with(in_home(command.scope.home, probe)))
                || INCIDENTAL.iter().any(|place| path.starts_with(place))
        }
        // Docker's client offers its plugins a socket. The network would not help it.
        Denial::OfferingSocket => command.is_a_packs_read(),
        _ => false,
    }
}

fn describe(denial: &Denial, command: &Confined) -> String {
    match denial {
        Denial::Reading(path) | Denial::TryingToRead(path) => format!("reading {}", path.display()),
        Denial::ReadingStream(path) => {
            format!("reading {}, a named pipe or a device", path.display())
        }
        Denial::ReadingDenied { path, pattern } => {
            format!(
                "reading {}, which the deny pattern `{pattern}` covers",
                path.display()
            )
        }
        Denial::ReadingClosed { path, why } => format!("reading {}, as {why}", path.display()),
        Denial::TooManyViews => "more views of files".into(),

        Denial::Writing(path) => format!("writing {}", path.display()),
        Denial::Metadata(path) => {
            format!("changing the mode, owner or times of {}", path.display())
        }
        Denial::Attributes => "setting extended attributes".into(),
        Denial::PlantingInRepository(path) => {
            format!("writing {}, which tells git what to run", path.display())
        }
        Denial::TouchingDenied { path, pattern } => {
            format!(
                "{}, which the deny pattern `{pattern}` covers",
                path.display()
            )
        }
        Denial::Exposing(exposure, path) => {
            let doing = match exposure {
                Exposure::Renaming => "giving another name to",
                Exposure::Widening => "widening access to",
                Exposure::Reading => "reading",
            };
            let path = path.display();
            format!("{doing} {path}, which the role keeps from the agent in whole or part")
        }

        Denial::Network => "the network".into(),
        Denial::NetworkState => "asking the kernel for network state".into(),
        Denial::SocketFamily(domain) => format!("a socket of family {domain}"),
        Denial::DatagramPair => "a datagram socket pair".into(),
        Denial::TooManySocketPairs => format!("more than {MAX_SOCKET_PAIRS} socket pairs"),
        Denial::Listening | Denial::OfferingSocket => "listening on a socket".into(),
        Denial::Connecting(path) => format!("connecting to {}", path.display()),
        Denial::AbstractSocket => "an abstract socket".into(),
        Denial::UnreadableAddress => {
            "a connection, since the gate may not read the command's memory".into()
        }

        Denial::Starting(path) if command.reads_repository => format!(
            "starting {}, as a repository's own programs never run; without a filter such as Git \
             LFS, a file that is stored through it can show as changed",
            path.display()
        ),
        Denial::Starting(path) => format!("starting {}", path.display()),
        Denial::TooManyProcesses => format!(
            "more than {} processes",
            command.scope.role().limits.processes
        ),
        Denial::Signalling => "signalling or steering another process".into(),
        Denial::LeavingGroup => "leaving its process group".into(),
        Denial::UnknownCall(number) => format!("system call {number}"),
    }
}

fn remedy_for(denial: &Denial, command: &Confined) -> Remedy {
    match denial {
        Denial::Reading(path) | Denial::TryingToRead(path) => need_of_path("read", path),
        Denial::Writing(path) => need_of_path("write", path),
        Denial::Connecting(path) => need_of_path("socket", path),
        Denial::Starting(_) if command.reads_repository => Remedy::Nothing,
        Denial::Starting(path) => Remedy::Need(format!("program:{}", path.display())),
        Denial::Metadata(_) | Denial::Attributes => Remedy::Need("metadata".into()),
        Denial::Network | Denial::Listening | Denial::OfferingSocket => {
            Remedy::Need("network".into())
        }
        Denial::NetworkState => Remedy::Need("netlink".into()),
        Denial::Signalling => Remedy::Need("signals".into()),

        Denial::ReadingDenied { .. } | Denial::TouchingDenied { .. } | Denial::Exposing(..) => {
            Remedy::Setting("deny_except in the role")
        }
        Denial::TooManyViews => Remedy::Setting("max_memory in the role"),
        Denial::TooManyProcesses => Remedy::Setting("max_processes in the role"),
        Denial::TooManySocketPairs => Remedy::Setting("class = \"write\""),
        Denial::UnreadableAddress => Remedy::Setting("kernel.yama.ptrace_scope = 1"),
        Denial::SocketFamily(_)
        | Denial::DatagramPair
        | Denial::AbstractSocket
        | Denial::LeavingGroup
        | Denial::UnknownCall(_) => Remedy::Setting("confine = \"none\", which a read cannot have"),

        Denial::ReadingStream(_)
        | Denial::ReadingClosed { .. }
        | Denial::PlantingInRepository(_) => Remedy::Nothing,
    }
}

/// A file that is not there yet can be made only by a grant on its folder.
fn need_of_path(kind: &str, path: &Path) -> Remedy {
    let granted = path
        .ancestors()
        .find(|place| place.exists())
        .unwrap_or(path);
    Remedy::Need(format!("{kind}:{}", granted.display()))
}

fn weight_of(denial: &Denial, command: &Confined) -> Weight {
    match denial {
        Denial::Attributes
        | Denial::SocketFamily(_)
        | Denial::DatagramPair
        | Denial::LeavingGroup
        | Denial::UnknownCall(_) => Weight::IfItFails,

        // The packs' reading programs are known to try things that they then do without.
        Denial::TryingToRead(_)
        | Denial::Writing(_)
        | Denial::Network
        | Denial::Listening
        | Denial::AbstractSocket
            if command.is_a_packs_read() =>
        {
            Weight::IfItFails
        }

        _ => Weight::Always,
    }
}

impl Remedy {
    fn worded_for(&self, template: &Template) -> String {
        match self {
            Remedy::Need(need) => format!("; granted by {}", where_to_put(need, template)),
            Remedy::Setting(setting) => format!("; granted by {setting}"),
            Remedy::Nothing => String::new(),
        }
    }
}

fn where_to_put(need: &str, template: &Template) -> String {
    // None if a role could not give it in these words.
    let changes_things = Needs::only(need).ok().map(|needs| needs.changes_things());

    if template.class == Class::Read && changes_things == Some(true) {
        format!("a template of the role's own, with class = \"write\" and needs = [{need:?}]")
    } else if !template.is_of_pack() {
        format!("needs = [{need:?}]")
    } else if changes_things == Some(false) {
        format!("needs.{:?} = [{need:?}] in the role", template.name)
    } else {
        format!("a template of the role's own, with needs = [{need:?}]")
    }
}
