//! Taking in what the caller wants a file to hold, and searching it. Nothing here depends on the
//! server.

use tokio::task::spawn_blocking;

use super::remote::{MAX_TEXT, RemoteFile};
use super::replacement::Replacement;
use super::{local, scan};
use crate::broker::agent::caller::Caller;
use crate::broker::calls::Spool;
use crate::core::line::Refusal;
use crate::core::wire::Ending;
use crate::core::wire::agent::FileAction;

/// Each has been searched, and holds no secret.
pub enum Wanted {
    File {
        origin: String,
        content: Spool,
    },
    Text(Spool),
    /// Text for a file that must exist.
    NewText(Spool),
    Replacement(Replacement),
}

pub async fn receive(
    file: &RemoteFile<'_>,
    caller: &mut Caller<'_>,
    action: FileAction,
) -> Result<Wanted, Ending> {
    let limit = file.profile.max_upload;
    let text_limit = limit.min(MAX_TEXT as u64);

    match action {
        FileAction::Put { from, .. } => {
            local::check_source(file.profile, &from)?;
            let content = caller.spool(limit, from.size).await?;
            let content = searched(file, content, &from.typed.to_string_lossy()).await?;
            Ok(Wanted::File {
                origin: from.real.to_string_lossy().into(),
                content,
            })
        }
        FileAction::Upload { .. } => {
            let content = caller.spool(limit, 0).await?;
            let content = searched(file, content, file.path).await?;
            Ok(Wanted::File {
                origin: "by SFTP".into(),
                content,
            })
        }
        FileAction::Replace { find, with, count } => {
            searched(file, Spool::of(with.as_bytes())?, "(the new text)").await?;
            Ok(Wanted::Replacement(Replacement { find, with, count }))
        }
        FileAction::Rewrite => {
            let text = caller.spool(text_limit, 0).await?;
            if text.bytes().is_empty() {
                let refusal = file.refusal("no new text came on standard input");
                let hint = "FIND and REPLACE, or --write --overwrite to empty it";
                return Err(refusal.hint(hint).into());
            }
            Ok(Wanted::NewText(searched(file, text, "(the text)").await?))
        }
        _ => {
            let text = caller.spool(text_limit, 0).await?;
            Ok(Wanted::Text(searched(file, text, "(the text)").await?))
        }
    }
}

async fn searched(file: &RemoteFile<'_>, content: Spool, name: &str) -> Result<Spool, Ending> {
    let masker = file.services.applied.masker();
    let search = spawn_blocking(move || scan::scan(&masker, content.bytes()).map(|()| content));

    match search.await.map_err(Ending::not_started)? {
        Ok(content) => Ok(content),
        Err(reason) => {
            let hint = "leave the secret out, or have a person send this file";
            Err(Refusal::new(name, reason).hint(hint).into())
        }
    }
}
