//! Working out what a put, a write or an edit will write, and what the operator is shown of it.

use std::rc::Rc;

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::content::{self, Wanted};
use super::difference;
use super::remote::{Fetched, RemoteFile};
use crate::broker::agent::caller::Caller;
use crate::broker::calls::stand_ins::StandIn;
use crate::broker::calls::{Order, Spool, Stdin};
use crate::core::line::Refusal;
use crate::core::policy::file::{Replaces, Verb, parse_mode};
use crate::core::secrets::{Certainty, merge};
use crate::core::wire::agent::FileAction;
use crate::core::wire::operator::Safety;
use crate::core::wire::{Ending, Outcome};

/// The longest difference that an operator is asked to approve.
const MAX_DIFF: usize = 256 << 10;

/// One upload, while it is worked out.
struct Plan<'a> {
    file: &'a RemoteFile<'a>,
    mode: Option<u32>,
    may_overwrite: bool,
    may_ask: bool,
}

/// A put that is ready to be sent.
struct Upload {
    replaces: Replaces,
    content: Spool,
    details: Vec<String>,
}

/// Fills in the order for a put, and gives its verb.
pub async fn plan(
    file: &mut RemoteFile<'_>,
    caller: &mut Caller<'_>,
    action: FileAction,
    order: &mut Order,
) -> Result<Verb, Ending> {
    let modified = match action {
        FileAction::Upload { modified, .. } => modified,
        _ => None,
    };
    let mut replaces = replaces_at_most(&action);

    // Judged before any content is taken in.
    let admitted = file.admit(Verb::Put {
        mode: None,
        modified,
        replaces: replaces.clone(),
    })?;
    let mode = mode_of(&action)?;
    let wanted = content::receive(file, caller, action).await?;

    // On a strict host nothing of the file may be learnt unasked, and a refusal would tell of it.
    let may_ask = admitted.may_ask();
    order.is_blind = may_ask && admitted.host().safety == Safety::Strict;

    let may_overwrite = !matches!(replaces, Replaces::Nothing);
    let plan = Plan {
        file,
        mode,
        may_overwrite,
        may_ask,
    };
    match plan.prepare(wanted).await {
        Ok(upload) => {
            order.stdin = Stdin::Spooled(Rc::new(upload.content));
            order.details = Some(upload.details);
            replaces = upload.replaces;
        }
        Err(ending) if order.is_blind && ending.outcome == Outcome::Refused => defer(order, ending),
        Err(ending) => return Err(ending),
    }
    Ok(Verb::Put {
        mode,
        modified,
        replaces,
    })
}

fn replaces_at_most(action: &FileAction) -> Replaces {
    match action {
        FileAction::Put {
            overwrite: false, ..
        }
        | FileAction::Upload {
            overwrite: false, ..
        }
        | FileAction::Write {
            overwrite: false, ..
        } => Replaces::Nothing,
        FileAction::Put { .. } | FileAction::Upload { .. } => Replaces::Anything,
        // Text replaces only the file that it was held against, whose hash is not known yet.
        _ => Replaces::Only("unknown".into()),
    }
}

fn mode_of(action: &FileAction) -> Result<Option<u32>, Refusal> {
    match action {
        FileAction::Put {
            mode: Some(mode), ..
        }
        | FileAction::Write {
            mode: Some(mode), ..
        } => parse_mode(mode).map(Some),
        FileAction::Upload {
            mode: Some(mode), ..
        } => parse_mode(&format!("{mode:o}")).map(Some),
        _ => Ok(None),
    }
}

/// The caller gets the refusal only once the operator has approved the call.
fn defer(order: &mut Order, refusal: Ending) {
    let heading = "this will change nothing; approving it only tells the agent why:";
    let message = refusal.message.as_deref().unwrap_or_default();

    let mut details = vec![heading.to_string()];
    details.extend(message.lines().map(String::from));
    order.details = Some(details);
    order.deferred = Some(refusal);
}

impl Plan<'_> {
    async fn prepare(&self, wanted: Wanted) -> Result<Upload, Ending> {
        let file = self.file;

        // If nobody is asked, the put itself finds what is wrong with the destination, a round trip
        // sooner.
        let probe = Verb::Probe {
            overwrite: self.may_overwrite,
            mode: self.mode,
        };
        if self.may_ask
            && let Fetched::Absent(reason) | Fetched::Failed(reason) = file.fetch(probe).await?
        {
            return Err(file.refusal(reason).into());
        }

        match wanted {
            Wanted::File { origin, content } => self.whole_file(&origin, content).await,
            Wanted::Text(new) if !self.may_overwrite => self.text(None, new, None).await,
            Wanted::Text(new) => self.text(file.text_if_any().await?, new, None).await,
            Wanted::NewText(new) => self.text(Some(file.text().await?), new, None).await,
            Wanted::Replacement(replacement) => {
                let old = file.text().await?;
                let new = Spool::of(replacement.apply(file.path, &old)?.as_bytes())?;
                self.text(Some(old), new, Some(replacement.with)).await
            }
        }
    }

    async fn whole_file(&self, origin: &str, content: Spool) -> Result<Upload, Ending> {
        let has_stand_in = || {
            StandIn::ALL
                .iter()
                .any(|stand_in| stand_in.count_in(content.bytes()) > 0)
        };

        // Where the old text cannot be had, the lines that were shown are all there is to go by.
        let mut old = Vec::new();
        if self.may_overwrite
            && has_stand_in()
            && let Ok(Some(text)) = self.file.text_if_any().await
        {
            old = text;
        }
        self.check_nothing_stands_in(&old, content.bytes())?;

        let replaces = if self.may_overwrite {
            Replaces::Anything
        } else {
            Replaces::Nothing
        };
        let details = vec![
            format!("upload {origin}: {}", content.summary()),
            format!("to {}", self.file.path),
        ];
        Ok(Upload {
            replaces,
            content,
            details,
        })
    }

    /// `own_text` is the caller's part of `new`, if the rest came from the file.
    async fn text(
        &self,
        old: Option<Vec<u8>>,
        new: Spool,
        own_text: Option<String>,
    ) -> Result<Upload, Ending> {
        // The server writes only over the very text that the operator saw the difference from.
        let replaces = match &old {
            Some(old) => Replaces::Only(HEXLOWER.encode(&Sha256::digest(old))),
            None => Replaces::Nothing,
        };

        let old = old.unwrap_or_default();
        merge::kept_lines(&old, new.bytes()).map_err(|why| why.refusal(self.file.path))?;
        self.check_nothing_stands_in(&old, new.bytes())?;

        let mut details = vec![format!("new text: {}", new.summary())];
        if self.may_ask {
            details.extend(self.difference(old, new.bytes().to_vec(), own_text).await?);
        }
        Ok(Upload {
            replaces,
            content: new,
            details,
        })
    }

    /// The new content may be the old, or any other file, as the caller was shown it.
    fn check_nothing_stands_in(&self, old: &[u8], new: &[u8]) -> Result<(), Refusal> {
        let RemoteFile { services, path, .. } = *self.file;

        if str::from_utf8(old).is_err() {
            StandIn::Byte.check_not_added(path, old, new)?;
        }
        if StandIn::Secret.count_in(new) > 0
            && services
                .applied
                .masker()
                .finds_any(old, Certainty::ByContext)
        {
            StandIn::Secret.check_not_added(path, old, new)?;
        }
        services.shown.check(path, old, new)
    }

    async fn difference(
        &self,
        old: Vec<u8>,
        new: Vec<u8>,
        own_text: Option<String>,
    ) -> Result<Vec<String>, Ending> {
        let masker = self.file.services.applied.masker();
        let path = self.file.path.to_string();
        let describe =
            move || difference::describe(&masker, &path, &old, &new, own_text.as_deref());
        let lines = spawn_blocking(describe)
            .await
            .map_err(Ending::not_started)?;

        if lines.iter().map(String::len).sum::<usize>() > MAX_DIFF {
            let refusal = self
                .file
                .refusal("the change is too long for an operator to read");
            return Err(refusal.hint("smaller edits, or --put").into());
        }
        Ok(lines)
    }
}
