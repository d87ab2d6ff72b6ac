//! The caller's side of a put or a get: its progress, and writing a file only when it is whole.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::broker::{Call, Connection};
use super::local_file::cannot_write;
use super::receive::{Ended, Receiver};
use crate::core::wire::agent::{Ask, FileAction, Local};
use crate::core::wire::{Ending, Outcome, Stream};
use crate::os::{self, Draft, attributes};

const PUT_BAR: &str = "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}";
const GET_BAR: &str = "{spinner} {bytes} {bytes_per_sec}";

struct Transfer<'a, R> {
    shown: &'a mut R,
    /// None for a put.
    download: Option<Download>,
    bar: ProgressBar,
}

struct Download {
    into: Local,
    overwrite: bool,
    draft: Option<Draft>,
}

/// Sends any request. A put or a get shows its progress at a terminal, and a get's output goes to
/// its file.
pub fn perform(connection: Connection, call: Call, shown: &mut impl Receiver) -> Ended {
    let Ask::File { action, .. } = &call.ask else {
        return connection.send(call, shown);
    };
    let mut transfer = match action {
        FileAction::Put { from, .. } => Transfer {
            shown,
            download: None,
            bar: bar(Some(from.size), PUT_BAR),
        },
        FileAction::Get { into, overwrite } => Transfer {
            shown,
            download: Some(Download {
                into: into.clone(),
                overwrite: *overwrite,
                draft: None,
            }),
            bar: bar(None, GET_BAR),
        },
        _ => return connection.send(call, shown),
    };

    let mut ended = connection.send(call, &mut transfer);
    transfer.bar.finish_and_clear();
    if let Some(download) = transfer.download {
        ended.ending = download.finish(ended.ending);
    }
    ended
}

fn bar(size: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    ProgressBar::with_draw_target(size, ProgressDrawTarget::stderr()).with_style(style)
}

impl<R: Receiver> Receiver for Transfer<'_, R> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if stream == Stream::Stdout
            && let Some(download) = &mut self.download
        {
            self.bar.inc(bytes.len() as u64);
            return draft_for(&download.into, &mut download.draft)?
                .file
                .write_all(bytes);
        }

        self.bar.finish_and_clear();
        self.shown.output(stream, bytes)
    }

    fn progress(&mut self, message: &str) {
        self.shown.progress(message);
    }

    fn sent(&mut self, bytes: u64) {
        self.bar.set_position(bytes);
    }
}

impl Download {
    fn finish(mut self, mut ending: Ending) -> Ending {
        if ending.outcome == Outcome::Waiting {
            let notice = "--result will print the file's content; --wait lets this call write it";
            ending.notices.push(notice.into());
        }

        if ending.exit_code() == 0
            && let Err(error) = self.publish()
        {
            return cannot_write(&self.into.typed, &error);
        }
        ending
    }

    fn publish(&mut self) -> io::Result<()> {
        let path = &self.into.real;
        let draft = draft_for(&self.into, &mut self.draft)?;

        match fs::metadata(path) {
            // A server's bytes must not inherit the right to run as someone else.
            Ok(old) if attributes::confers_rights(path, &old) => {
                return Err(io::Error::other(
                    "it is set-id or has capabilities, so give another name",
                ));
            }
            Ok(_) => attributes::copy(path, &draft.file).map_err(|error| {
                io::Error::other(format!(
                    "a new file cannot take its place ({error}), so give another name"
                ))
            })?,
            Err(_) => {
                let mode = 0o666 & !os::umask();
                draft.file.set_permissions(Permissions::from_mode(mode))?;
            }
        }
        draft.publish(path, self.overwrite)
    }
}

/// It is made on first use, and so only once the broker has allowed the place.
fn draft_for<'a>(into: &Local, slot: &'a mut Option<Draft>) -> io::Result<&'a mut Draft> {
    let draft = match slot.take() {
        Some(draft) => draft,
        None => Draft::create(into.real.parent().unwrap_or(&into.real))?,
    };
    Ok(slot.insert(draft))
}
