//! The forced command's own arguments. The operator wrote them, and the caller cannot add any.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::trust::identity::is_fingerprint;

pub const USAGE: &str = "\
usage: corvid-gate --role FILE [--server SHA256:...] [--signers FILE] [--record FOLDER] \
[--landlock-abi N] [--root-for ACCOUNT]

It is a forced command. Put this before the login key in authorized_keys:
  restrict,command=\"/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/NAME.toml\"

  --role FILE         what may run
  --server SHA256:... the fingerprint of this server's pinned host key
  --signers FILE      keys that may sign writes (default /etc/corvid-ssh/signers)
  --record FOLDER     the gate's own log (default ~/.local/state/corvid-gate)
  --landlock-abi N    use no Landlock ABI newer than N
  --root-for ACCOUNT  be the root stage for ACCOUNT; only for the sudoers line
";

const DEFAULT_SIGNERS: &str = "/etc/corvid-ssh/signers";

#[derive(Default)]
pub struct Options {
    pub role: PathBuf,
    pub server: Option<String>,
    pub signers: Option<PathBuf>,
    pub record: Option<PathBuf>,
    pub landlock_abi: Option<u8>,
    pub root_for: Option<String>,
}

impl Options {
    pub fn parse(arguments: &[OsString]) -> Result<Options, String> {
        let mut options = Options::default();
        for pair in arguments.chunks(2) {
            if options.set(pair).is_none() {
                let name = pair[0].display();
                return Err(format!(
                    "`{name}` is not an option with a valid value\n{USAGE}"
                ));
            }
        }

        // A relative path would depend on the folder that the gate was started in.
        let paths = [
            Some(&options.role),
            options.signers.as_ref(),
            options.record.as_ref(),
        ];
        if paths.into_iter().flatten().any(|path| path.is_relative()) {
            return Err(format!(
                "--role is required, and every path must be a full path\n{USAGE}"
            ));
        }
        Ok(options)
    }

    /// None if `pair` is not an option and its value.
    fn set(&mut self, pair: &[OsString]) -> Option<()> {
        let [name, value] = pair else {
            return None;
        };
        let value = value.to_str()?;

        match name.to_str()? {
            "--role" => self.role = value.into(),
            "--server" if is_fingerprint(value) => self.server = Some(value.into()),
            "--signers" => self.signers = Some(value.into()),
            "--record" => self.record = Some(value.into()),
            "--landlock-abi" => self.landlock_abi = Some(value.parse().ok()?),
            "--root-for" => self.root_for = Some(value.into()),
            _ => return None,
        }
        Some(())
    }

    pub fn signers_file(&self) -> &Path {
        self.signers
            .as_deref()
            .unwrap_or(Path::new(DEFAULT_SIGNERS))
    }
}
