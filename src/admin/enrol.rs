//! `enrol` and `host rotate`: running `corvid-gate install` on a server, through the operator's own ssh.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::json;

use super::broker::Broker;
use super::cli::Route;
use super::terminal::{self, say, show};
use super::{doctor, hosts, system};
use crate::line::{quote_all, visible};
use crate::wire::operator::{Failure, Finding, HostView, Request, RoleView};

/// Takes the gate and the role from its input, and runs the one on the other.
const SCRIPT: &str = include_str!("enrol.sh");
/// What that script prints, followed by its folder, if sudo wants a password.
const NEEDS_TERMINAL: &str = "corvid-enrol needs a terminal: ";

/// What every server is sent.
struct Kit {
    gate: Vec<u8>,
    roles: BTreeMap<String, RoleView>,
    signer: String,
}

pub fn run(
    broker: &mut Broker,
    targets: &str,
    route: &Route,
    dry_run: bool,
    export: Option<&Path>,
) -> Result<(), Failure> {
    let (mut hosts, kit) = (hosts::select(broker, Some(targets))?, Kit::new(broker, route)?);
    for host in hosts.extract_if(.., |host| host.info.plain) {
        say(format!("{0} is a plain host, and is left out: corvid-admin host set {0} --gated", host.info.name))?;
    }
    match (export, hosts.len()) {
        (_, 0) => return Err("there is no host to enrol".into()),
        (Some(folder), _) => return kit.export(folder, &hosts),
        (_, 2..) if !route.via.contains("%h") => {
            return Err("for several hosts, write %h for each one's address: --via ADMIN@%h".into());
        }
        _ => {}
    }
    let all = hosts::select(broker, None)?;
    if let Some((one, other)) =
        hosts.iter().find_map(|one| Some((one, sharing(&all, one).find(|other| other.info.role != one.info.role)?)))
    {
        let (one, other) = (&one.info.name, &other.info.name);
        return Err(format!(
            "{one} and {other} are one login with two roles: give one its own with `host set {one} --generate-key`"
        )
        .into());
    }
    let mut failed = Vec::new();
    for host in &hosts {
        let name = &host.info.name;
        let mut enrol = || {
            let mut words = host.public_key.as_ref().map_or(vec!["--password"], |key| vec!["--key", key]);
            words.extend(dry_run.then_some("--dry-run"));
            kit.install(host, route, &words)?;
            if dry_run { Ok(()) } else { prove(broker, name) }
        };
        if let Err(Failure::Message(reason)) = enrol() {
            eprintln!("corvid-admin: {name}: {}", terminal::text(&reason));
            failed.push(name.as_str());
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("not enrolled: {}", failed.join(",")).into()) }
}

/// Both keys work from before the broker changes over until after it has.
pub fn rotate(broker: &mut Broker, name: &str, route: &Route) -> Result<(), Failure> {
    let (all, host, kit) = (hosts::select(broker, None)?, hosts::find(broker, name)?, Kit::new(broker, route)?);
    let by_hand = "save a new key with `credential add`, allow it on the server, then `host set --credential`";
    let old = host.public_key.as_ref().filter(|_| !host.info.plain);
    let old = old.ok_or_else(|| format!("{name} has a password or no gate: {by_hand}"))?;
    let new: String = broker.ask(&Request::NextKey { name: name.into() })?;
    kit.install(&host, route, &["--key", &new])?;
    show(broker.ask(&Request::UseNextKey { name: name.into() })?)?;
    if let Some(other) = sharing(&all, &host).next() {
        return say(format!("the old key stays on the server, since {} uses it there too", other.info.name));
    }
    kit.install(&host, route, &["--key", &new, "--retire", old]).map_err(|failure| {
        let Failure::Message(reason) = failure else { return failure };
        format!("{reason}\nthe old key may still be allowed on the server: remove the line that has {old}").into()
    })?;
    prove(broker, name)
}

/// The other hosts that are the same key on the same account of the same server.
fn sharing<'a>(all: &'a [HostView], host: &'a HostView) -> impl Iterator<Item = &'a HostView> {
    let login =
        |host: &'a HostView| (&host.public_key, host.host_key.rsplit(' ').next(), &host.info.user, &host.info.address);
    all.iter()
        .filter(move |other| login(other) == login(host) && other.info.name != host.info.name && !other.info.plain)
}

fn prove(broker: &mut Broker, name: &str) -> Result<(), Failure> {
    let findings: Vec<Finding> = broker.ask(&Request::HostExamine { name: name.into() })?;
    doctor::show(&format!("{name}, tried with its own login:"), &findings)?;
    doctor::verdict(findings.iter())
}

impl Kit {
    fn new(broker: &mut Broker, route: &Route) -> Result<Kit, Failure> {
        let own = env::current_exe()?;
        let places = [own.with_file_name("../lib/corvid-ssh/corvid-gate"), own.with_file_name("corvid-gate")];
        let path = route
            .gate
            .clone()
            .or(places.into_iter().find(|path| path.exists()))
            .unwrap_or(PathBuf::from("corvid-gate"));
        let gate = fs::read(&path)
            .map_err(|error| format!("cannot read {} ({error}): name a gate with --gate", path.display()))?;
        Ok(Kit { gate, roles: broker.ask(&Request::RoleList)?, signer: broker.ask(&Request::Signer)? })
    }

    fn install(&self, host: &HostView, route: &Route, more: &[&str]) -> Result<(), Failure> {
        let (name, role) = (&host.info.name, &host.info.role);
        let (size, sudo) = (self.gate.len().to_string(), if route.without_root { "no" } else { "yes" });
        let session = |folder: &str, options: &[&str]| {
            let words = [
                "sh",
                "-c",
                &one_line(SCRIPT),
                "corvid-enrol",
                folder,
                &size,
                role,
                sudo,
                "--user",
                &host.info.user,
                "--signer",
                &self.signer,
            ];
            let mut ssh = route.ssh(host, options)?;
            ssh.arg(quote_all(&[&words[..], more].concat()));
            Ok::<_, Failure>(ssh)
        };
        let cannot_run = |error| format!("cannot run ssh: {error}");
        let mut ssh = session("", &["-T"])?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot_run)?;
        let (mut to, from) = ssh.stdin.take().zip(ssh.stdout.take()).ok_or("ssh has no pipes")?;
        let sent = [&self.gate, self.roles[role].text.as_bytes()].concat();
        thread::spawn(move || to.write_all(&sent));
        let complaints = ssh
            .stderr
            .take()
            .map(|from| thread::spawn(|| lines(from).for_each(|line| eprintln!("{}", visible(&line)))));
        let mut waiting = None;
        for line in lines(from) {
            match line.strip_prefix(NEEDS_TERMINAL) {
                Some(folder) => waiting = Some(folder.to_string()),
                None => say(visible(&format!("{name}: {line}")))?,
            }
        }
        let mut status = ssh.wait()?;
        // A ControlPersist master keeps that pipe open for as long as it lives.
        (0..20)
            .take_while(|_| complaints.as_ref().is_some_and(|reader| !reader.is_finished()))
            .for_each(|_| thread::sleep(Duration::from_millis(10)));
        if let Some(folder) = waiting {
            status = session(&folder, &[if terminal::is_interactive() { "-t" } else { "-n" }])?
                .status()
                .map_err(cannot_run)?;
        }
        match status.code() {
            Some(0) => Ok(()),
            Some(255) => Err("your own ssh could not log in: name an admin's login with --via ADMIN@ADDRESS".into()),
            _ => Err("the install did not succeed, for the reason above".into()),
        }
    }

    /// For the Ansible role. Nothing in it is secret.
    fn export(&self, folder: &Path, hosts: &[HostView]) -> Result<(), Failure> {
        let write = |name: &str, bytes: &[u8]| {
            fs::create_dir_all(folder.join("roles"))
                .and_then(|()| fs::write(folder.join(name), bytes))
                .map_err(|error| format!("cannot write {}: {error}", folder.join(name).display()))
        };
        write("corvid-gate", &self.gate)?;
        let mut inventory = BTreeMap::new();
        for HostView { info, public_key, .. } in hosts {
            write(&format!("roles/{}.toml", info.role), self.roles[&info.role].text.as_bytes())?;
            let variables = json!({
                "ansible_host": info.address,
                "ansible_port": info.port,
                "corvid_gate_user": info.user,
                "corvid_gate_role": info.role,
                "corvid_gate_key": public_key.clone().unwrap_or_default(),
            });
            inventory.insert(&info.name, variables);
        }
        let shared = json!({"corvid_gate_signer": self.signer, "corvid_gate_export": std::path::absolute(folder)?});
        write("inventory.json", format!("{:#}\n", json!({"corvid": {"hosts": inventory, "vars": shared}})).as_bytes())?;
        say(format!(
            "wrote the gate, the applied roles and an inventory of {} hosts to {}",
            hosts.len(),
            folder.display()
        ))
    }
}

impl Route {
    /// Under sudo it is still the operator's ssh, with their keys and configuration.
    fn ssh(&self, host: &HostView, options: &[&str]) -> Result<Command, Failure> {
        let address = &host.info.address;
        let via = self.via.replace("%h", &if address.contains(':') { format!("[{address}]") } else { address.clone() });
        let (user, place, port) = hosts::parse_destination(&via)?;
        let port = port.or(Some(host.info.port).filter(|&port| port != 22 && place == *address));
        let mut ssh = Command::new("ssh");
        system::as_invoker(&mut ssh)?;
        ssh.args(options).args(self.ssh_option.iter().flat_map(|option| ["-o", option]));
        ssh.args(user.iter().flat_map(|user| ["-l", user]))
            .args(port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        // An alias is looked up in the letter case that it was typed in.
        ssh.arg("--").arg(if via.eq_ignore_ascii_case(&place) { via } else { place });
        Ok(ssh)
    }
}

/// A server's words, as far as an install could have that many.
fn lines(from: impl Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(from.take(1 << 20)).split(b'\n').map_while(Result::ok);
    lines.map(|line| String::from_utf8_lossy(&line).trim_end().into())
}

/// Not every login shell can quote a newline.
fn one_line(script: &str) -> String {
    script
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect::<Vec<_>>()
        .join("; ")
}
