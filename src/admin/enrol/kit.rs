//! What every server is sent, and whether the gate in it would run there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use memchr::memmem;
use serde_json::{Value, json};

use crate::admin::broker::Broker;
use crate::admin::cli::Route;
use crate::admin::error::Error;
use crate::admin::terminal::say;
use crate::core::wire::operator::{HostView, Request, RoleView};
use crate::os::elf::{self, Elf};

pub struct Kit {
    pub gate: Vec<u8>,
    header: Elf,
    /// As they were applied. Their files may have been edited since, by anyone.
    roles: BTreeMap<String, RoleView>,
    pub signer: String,
}

impl Kit {
    pub fn new(broker: &mut Broker, route: &Route) -> Result<Kit, Error> {
        let path = match &route.gate {
            Some(path) => path.clone(),
            None => installed_gate()?,
        };
        let (header, gate) = read_program(&path).map_err(|error| {
            let path = path.display();
            format!("cannot use {path} ({error}): name a gate with --gate")
        })?;

        Ok(Kit {
            gate,
            header,
            roles: broker.ask(&Request::RoleList)?,
            signer: broker.ask(&Request::Signer)?,
        })
    }

    pub fn role_of(&self, host: &HostView) -> &[u8] {
        self.roles[&host.info.role].text.as_bytes()
    }

    /// `server` is its architecture, and then its C library if that is GNU's, as in
    /// `x86_64 glibc 2.36`.
    pub fn check_runs_on(&self, server: &str) -> Result<(), String> {
        let (machine, library) = server.split_once(' ').unwrap_or((server, ""));
        if self.header.machine != Some(machine) {
            let ours = self.header.machine.unwrap_or("another architecture");
            return Err(format!(
                "the gate is built for {ours} and the server is {machine}, so nothing was copied: \
                 name a gate for it with --gate"
            ));
        }

        let is_static = self.header.loader.is_none();
        if is_static {
            return Ok(());
        }
        let needed = newest_glibc_named(&self.gate);
        if glibc_minor(library).is_some_and(|minor| minor >= needed) {
            return Ok(());
        }

        let has = if library.is_empty() {
            "another C library"
        } else {
            library
        };
        Err(format!(
            "the gate is not static, and needs glibc 2.{needed} where the server has {has}, so \
             nothing was copied: install the static C library here (libc6-dev or glibc-static) \
             and build again, or name a static gate with --gate"
        ))
    }

    /// For the Ansible role. Nothing in it is secret.
    pub fn export(&self, folder: &Path, hosts: &[HostView]) -> Result<(), Error> {
        export_file(folder, "corvid-gate", &self.gate)?;

        let mut variables = BTreeMap::new();
        for host in hosts {
            let role_file = format!("roles/{}.toml", host.info.role);
            export_file(folder, &role_file, self.role_of(host))?;
            variables.insert(&host.info.name, ansible_variables(host));
        }

        let shared = json!({
            "corvid_gate_signer": self.signer,
            "corvid_gate_export": path::absolute(folder)?,
        });
        let inventory = json!({"corvid": {"hosts": variables, "vars": shared}});
        let inventory = format!("{inventory:#}\n");
        export_file(folder, "inventory.json", inventory.as_bytes())?;

        say(format!(
            "wrote the gate, the applied roles and an inventory of {} hosts to {}",
            hosts.len(),
            folder.display()
        ))
    }
}

fn installed_gate() -> io::Result<PathBuf> {
    let own = env::current_exe()?;
    for place in ["../lib/corvid-ssh/corvid-gate", "corvid-gate"] {
        let path = own.with_file_name(place);
        if path.exists() {
            return Ok(path);
        }
    }
    Ok("corvid-gate".into())
}

fn read_program(path: &Path) -> io::Result<(Elf, Vec<u8>)> {
    let Some(header) = elf::read(&File::open(path)?) else {
        return Err(io::Error::other("it is not a 64-bit Linux program"));
    };
    Ok((header, fs::read(path)?))
}

/// The N of `glibc 2.N`.
fn glibc_minor(library: &str) -> Option<u32> {
    let version = library.strip_prefix("glibc 2.")?;
    version.split('.').next()?.parse().ok()
}

/// The highest N of the symbol versions `GLIBC_2.N` that a program asks for.
fn newest_glibc_named(program: &[u8]) -> u32 {
    const VERSION: &[u8] = b"GLIBC_2.";

    memmem::find_iter(program, VERSION)
        .filter_map(|at| leading_number(&program[at + VERSION.len()..]))
        .max()
        .unwrap_or(0)
}

fn leading_number(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

fn export_file(folder: &Path, name: &str, bytes: &[u8]) -> Result<(), String> {
    let path = folder.join(name);
    let cannot_write = |error| format!("cannot write {}: {error}", path.display());

    fs::create_dir_all(folder.join("roles")).map_err(cannot_write)?;
    fs::write(&path, bytes).map_err(cannot_write)
}

fn ansible_variables(host: &HostView) -> Value {
    json!({
        "ansible_host": host.info.address,
        "ansible_port": host.info.port,
        "corvid_gate_user": host.info.user,
        "corvid_gate_role": host.info.role,
        "corvid_gate_server": host.fingerprint(),
        "corvid_gate_key": host.public_key.as_deref().unwrap_or_default(),
    })
}
