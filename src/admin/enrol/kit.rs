//! What every server is sent, and whether the gate in it would run there.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::admin::broker::Broker;
use crate::admin::cli::Route;
use crate::admin::terminal::say;
use crate::core::wire::operator::{Failure, HostView, Request, RoleView};
use crate::os::elf::{self, Elf};

pub struct Kit {
    pub gate: Vec<u8>,
    header: Elf,
    pub roles: BTreeMap<String, RoleView>,
    pub signer: String,
}

impl Kit {
    pub fn new(broker: &mut Broker, route: &Route) -> Result<Kit, Failure> {
        let own = env::current_exe()?;
        let places = [
            own.with_file_name("../lib/corvid-ssh/corvid-gate"),
            own.with_file_name("corvid-gate"),
        ];
        let installed = places.into_iter().find(|path| path.exists());
        let path = route
            .gate
            .clone()
            .or(installed)
            .unwrap_or(PathBuf::from("corvid-gate"));

        let unusable = |why: &dyn std::fmt::Display| {
            format!(
                "cannot use {} ({why}): name a gate with --gate",
                path.display()
            )
        };
        let file = File::open(&path).map_err(|error| unusable(&error))?;
        let header =
            elf::read(&file).ok_or_else(|| unusable(&"it is not a 64-bit Linux program"))?;
        let gate = fs::read(&path).map_err(|error| unusable(&error))?;

        Ok(Kit {
            gate,
            header,
            roles: broker.ask(&Request::RoleList)?,
            signer: broker.ask(&Request::Signer)?,
        })
    }

    /// `server` is its architecture, and then its C library if that is GNU's, as in `x86_64 glibc 2.36`.
    pub fn check_runs_on(&self, server: &str) -> Result<(), String> {
        let (machine, library) = server.split_once(' ').unwrap_or((server, ""));
        if self.header.machine != Some(machine) {
            let ours = self.header.machine.unwrap_or("another architecture");
            return Err(format!(
                "the gate is built for {ours} and the server is {machine}, so nothing was copied: name a gate for it \
                 with --gate"
            ));
        }
        if self.header.loader.is_none() {
            return Ok(());
        }

        let needed = newest_glibc_named(&self.gate);
        let has = library
            .strip_prefix("glibc 2.")
            .and_then(|minor| minor.split('.').next()?.parse::<u32>().ok());
        if has.is_some_and(|has| has >= needed) {
            return Ok(());
        }
        let has = if library.is_empty() {
            "another C library"
        } else {
            library
        };
        Err(format!(
            "the gate is not static, and needs glibc 2.{needed} where the server has {has}, so nothing was copied: \
             install the static C library here (libc6-dev or glibc-static) and build again, or name a static gate \
             with --gate"
        ))
    }

    /// For the Ansible role. Nothing in it is secret.
    pub fn export(&self, folder: &Path, hosts: &[HostView]) -> Result<(), Failure> {
        let write = |name: &str, bytes: &[u8]| {
            fs::create_dir_all(folder.join("roles"))
                .and_then(|()| fs::write(folder.join(name), bytes))
                .map_err(|error| format!("cannot write {}: {error}", folder.join(name).display()))
        };
        write("corvid-gate", &self.gate)?;
        let mut inventory = BTreeMap::new();
        for host @ HostView {
            info, public_key, ..
        } in hosts
        {
            write(
                &format!("roles/{}.toml", info.role),
                self.roles[&info.role].text.as_bytes(),
            )?;
            let variables = json!({
                "ansible_host": info.address,
                "ansible_port": info.port,
                "corvid_gate_user": info.user,
                "corvid_gate_role": info.role,
                "corvid_gate_server": host.fingerprint(),
                "corvid_gate_key": public_key.clone().unwrap_or_default(),
            });
            inventory.insert(&info.name, variables);
        }
        let shared = json!({"corvid_gate_signer": self.signer, "corvid_gate_export": std::path::absolute(folder)?});
        write(
            "inventory.json",
            format!(
                "{:#}\n",
                json!({"corvid": {"hosts": inventory, "vars": shared}})
            )
            .as_bytes(),
        )?;
        say(format!(
            "wrote the gate, the applied roles and an inventory of {} hosts to {}",
            hosts.len(),
            folder.display()
        ))
    }
}

/// The highest N of the symbol versions `GLIBC_2.N` that a program asks for.
fn newest_glibc_named(program: &[u8]) -> u32 {
    const VERSION: &[u8] = b"GLIBC_2.";
    let minor = |at: usize| {
        let digits = program[at + VERSION.len()..]
            .split(|byte| !byte.is_ascii_digit())
            .next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    };
    memchr::memmem::find_iter(program, VERSION)
        .filter_map(minor)
        .max()
        .unwrap_or(0)
}
