//! The caller's side of a put or a get: describing the local file to the broker, and writing one only when it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::broker::{Connection, Input, Receiver};
use crate::core::wire::agent::{Ask, FileAction, Local};
use crate::core::wire::{CallId, Ending, Outcome, Stream};
use crate::os::{self, Draft, attributes};

/// A file to send. The broker is told of the very file that was opened.
pub fn source(typed: &Path) -> Result<(Local, Input), Ending> {
    let open = || {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(typed)?;
        io::Result::Ok((
            describe(typed, os::real_path(&file)?, Some(file.metadata()?))?,
            Some(Box::new(file) as _),
        ))
    };
    open().map_err(|error| Ending::not_started(format!("cannot read {}: {error}", typed.display())))
}

/// Where a get will write. Given a folder, that is the remote file's name inside it.
pub fn destination(typed: &Path, remote: &str) -> Result<Local, Ending> {
    let is_folder = typed.is_dir() || typed.as_os_str().as_encoded_bytes().ends_with(b"/");
    let typed = if is_folder {
        &typed.join(Path::new(remote).file_name().unwrap_or_default())
    } else {
        typed
    };
    let locate = || {
        let full = std::path::absolute(typed)?;
        let beside = || {
            Ok(full
                .parent()
                .unwrap_or(&full)
                .canonicalize()?
                .join(full.file_name().unwrap_or_default()))
        };
        let real = full
            .canonicalize()
            .or_else(|_| -> io::Result<_> { beside() })?;
        describe(typed, real.clone(), fs::symlink_metadata(real).ok())
    };
    locate()
        .map_err(|error| Ending::not_started(format!("cannot write {}: {error}", typed.display())))
}

fn describe(typed: &Path, real: PathBuf, found: Option<fs::Metadata>) -> io::Result<Local> {
    let home = std::env::home_dir()
        .and_then(|home| home.canonicalize().ok())
        .unwrap_or_default();
    let (is_plain_file, size) = (
        found.as_ref().map(fs::Metadata::is_file),
        found.map_or(0, |found| found.len()),
    );
    Ok(Local {
        typed: typed.into(),
        real,
        cwd: std::env::current_dir()?,
        home,
        is_plain_file,
        size,
    })
}

/// Sends any request. A put or a get shows its progress at a terminal, and a get's output goes to its file.
pub fn perform(
    connection: Connection,
    (ask, task, input): (Ask, Option<String>, Input),
    shown: &mut impl Receiver,
) -> (Option<CallId>, Ending) {
    let (into, bar) = match &ask {
        Ask::File {
            action: FileAction::Put { from, .. },
            ..
        } => (
            None,
            bar(
                Some(from.size),
                "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}",
            ),
        ),
        Ask::File {
            action: FileAction::Get { into, overwrite },
            ..
        } => (
            Some((into.clone(), *overwrite)),
            bar(None, "{spinner} {bytes} {bytes_per_sec}"),
        ),
        _ => return connection.ask(ask, task, input, shown),
    };
    let mut transfer = Transfer {
        shown,
        into,
        draft: None,
        bar,
    };
    let (id, ending) = connection.ask(ask, task, input, &mut transfer);
    (id, transfer.finish(ending))
}

struct Transfer<'a, R> {
    shown: &'a mut R,
    into: Option<(Local, bool)>,
    draft: Option<Draft>,
    bar: ProgressBar,
}

impl<R> Transfer<'_, R> {
    fn finish(mut self, mut ending: Ending) -> Ending {
        self.bar.finish_and_clear();
        match self.into.take() {
            Some((into, overwrite)) if ending.exit_code() == 0 => {
                if let Err(error) = self.publish(&into, overwrite) {
                    ending = Ending::not_started(format!(
                        "cannot write {}: {error}",
                        into.typed.display()
                    ));
                }
            }
            Some(_) if ending.outcome == Outcome::Waiting => ending.notices.push(
                "--result will print the file's content; --wait lets this call write it".into(),
            ),
            _ => {}
        }
        ending
    }

    /// Made only once the broker has allowed the place.
    fn draft(&mut self, folder: &Path) -> io::Result<&mut Draft> {
        Ok(match self.draft.take() {
            Some(draft) => self.draft.insert(draft),
            None => self.draft.insert(Draft::create(folder)?),
        })
    }

    fn publish(&mut self, into: &Local, overwrite: bool) -> io::Result<()> {
        let draft = self.draft(into.real.parent().unwrap_or(&into.real))?;
        match fs::metadata(&into.real) {
            Ok(old) if attributes::confers_rights(&into.real, &old) => {
                return Err(io::Error::other(
                    "it is set-id or has capabilities, so give another name",
                ));
            }
            Ok(_) => attributes::copy(&into.real, &draft.file).map_err(|error| {
                io::Error::other(format!(
                    "a new file cannot take its place ({error}), so give another name"
                ))
            })?,
            Err(_) => draft
                .file
                .set_permissions(Permissions::from_mode(0o666 & !os::umask()))?,
        }
        draft.publish(&into.real, overwrite)
    }
}

fn bar(size: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    ProgressBar::with_draw_target(size, ProgressDrawTarget::stderr()).with_style(style)
}

impl<R: Receiver> Receiver for Transfer<'_, R> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let folder = self
            .into
            .as_ref()
            .and_then(|(into, _)| into.real.parent())
            .filter(|_| stream == Stream::Stdout);
        let Some(folder) = folder.map(Path::to_path_buf) else {
            self.bar.finish_and_clear();
            return self.shown.output(stream, bytes);
        };
        self.bar.inc(bytes.len() as u64);
        self.draft(&folder)?.file.write_all(bytes)
    }

    fn progress(&mut self, message: &str) {
        self.shown.progress(message);
    }

    fn sent(&mut self, bytes: u64) {
        self.bar.set_position(bytes);
    }
}
