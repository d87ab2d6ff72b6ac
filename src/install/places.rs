//! Where the gate and its files go, and putting them there.

use std::fs;
use std::path::PathBuf;

use super::files;
use super::keys::Key;
use super::plan::Plan;
use super::role_file::RoleFile;
use super::wanted::Setup;
use crate::gate::identity;

pub struct Places {
    pub gate: PathBuf,
    pub folder: PathBuf,
}

/// Who may read a role that holds a secret.
pub enum SecretReaders {
    Owner,
    /// The group's number, or its name if an earlier step makes it.
    OwnerAndGroup(String),
}

impl Places {
    pub fn roles(&self) -> PathBuf {
        self.folder.join("roles")
    }

    pub fn role(&self, name: &str) -> PathBuf {
        self.roles().join(format!("{name}.toml"))
    }

    pub fn signers(&self) -> PathBuf {
        self.folder.join("signers")
    }

    pub fn identity(&self) -> PathBuf {
        self.folder.join(identity::FILE_NAME)
    }

    /// This program, the role, the signers and the server's identity.
    pub fn add_files(
        &self,
        plan: &mut Plan,
        setup: &Setup,
        readers: SecretReaders,
    ) -> Result<(), String> {
        let program = fs::read("/proc/self/exe")
            .map_err(|error| format!("cannot read this program: {error}"))?;
        plan.write(&self.gate, program, 0o755)?;

        self.add_role(plan, &setup.role_file, readers)?;
        self.add_signers(plan, &setup.signers)?;
        if let Some(server) = &setup.server {
            self.add_identity(plan, server)?;
        }
        Ok(())
    }

    fn add_role(
        &self,
        plan: &mut Plan,
        file: &RoleFile,
        readers: SecretReaders,
    ) -> Result<(), String> {
        let path = self.role(&file.role.name);
        let text = file.text.clone();

        if !file.role.holds_a_secret() {
            return plan.write(&path, text, 0o644);
        }
        match readers {
            SecretReaders::Owner => plan.write(&path, text, 0o600),
            SecretReaders::OwnerAndGroup(group) => plan.write_for_group(&path, text, group),
        }
    }

    fn add_signers(&self, plan: &mut Plan, signers: &[Key]) -> Result<(), String> {
        let before = files::read(&self.signers())?.unwrap_or_default();
        let new: Vec<_> = signers
            .iter()
            .filter(|signer| !signer.is_in_any_line(&before))
            .map(|signer| signer.line.as_str())
            .collect();

        if new.is_empty() {
            return Ok(());
        }
        plan.write(&self.signers(), with_lines(&before, &new), 0o644)
    }

    /// Two hosts on one server may pin different keys of it, so those that are there stay.
    fn add_identity(&self, plan: &mut Plan, server: &str) -> Result<(), String> {
        let before = files::read(&self.identity())?.unwrap_or_default();
        if before.contains(server) {
            return Ok(());
        }
        plan.write(&self.identity(), with_lines(&before, &[server]), 0o644)
    }
}

fn with_lines(text: &str, added: &[&str]) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.extend(added);
    lines.join("\n") + "\n"
}
