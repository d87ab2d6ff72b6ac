//! File requests: the checks that come before anyone is asked. The transfer itself is an ordinary call.

use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::caller::Caller;
use super::config::Profile;
use super::input::{Spool, Stdin};
use super::mask::REDACTED;
use super::pipeline::{Admitted, Entered, Filter, Order};
use super::{Broker, local, scan};
use crate::line::{MAX_LINE, Refusal};
use crate::policy::file::{FileOp, Part, Replaces, Verb, parse_mode};
use crate::wire::agent::{Destination, FileAction};
use crate::wire::audit::Record;
use crate::wire::{CallId, Ending, Outcome};

/// The largest file that is written or edited as text.
const MAX_TEXT: usize = 4 << 20;
/// The longest difference that an operator is asked to approve.
const MAX_DIFF: usize = 256 << 10;

/// One request, on its way to becoming a call.
struct Request<'a> {
    broker: &'static Broker,
    profile: &'a Profile,
    to: &'a Destination,
    path: &'a str,
    record: &'a mut Record,
}

/// A put that is ready to be sent.
struct Upload {
    verb: Verb,
    content: Spool,
    details: Vec<String>,
}

impl Broker {
    pub(super) async fn enter_file(
        &'static self,
        caller: &mut Caller<'_>,
        profile: &Profile,
        to: &Destination,
        (path, action): (&str, FileAction),
        may_leave: bool,
        record: &mut Record,
    ) -> Result<Entered, Ending> {
        let mut request = Request { broker: self, profile, to, path, record };
        let mut order = Order { may_leave, ..Order::default() };
        let verb = match action {
            FileAction::Stat { follow } => Verb::Stat { follow },
            FileAction::Probe => {
                caller.to.print(&profile.max_upload.to_string());
                Verb::Probe { overwrite: true }
            }
            FileAction::Download => {
                order.filter = Filter::Exact;
                Verb::Get(Part::Whole)
            }
            FileAction::List => Verb::List,
            FileAction::Read(part) => {
                let (part, lead_in) = part.with_lead_in();
                order.filter = lead_in.map_or(Filter::Masked, Filter::MaskedAfter);
                Verb::Get(part)
            }
            FileAction::Get { into, overwrite } => {
                request.admit(Verb::Get(Part::Whole))?;
                local::check_destination(profile, &into, overwrite)?;
                order.filter = Filter::Exact;
                Verb::Get(Part::Whole)
            }
            action => {
                let Upload { verb, content, details } = request.upload(caller, action).await?;
                (order.stdin, order.details) = (Stdin::Spooled(Rc::new(content)), Some(details));
                verb
            }
        };
        let admitted;
        (order.line, admitted) = request.admit(verb)?;
        self.enter(admitted, order, record)
    }
}

impl Request<'_> {
    async fn upload(&mut self, caller: &mut Caller<'_>, action: FileAction) -> Result<Upload, Ending> {
        let (mode, modified, overwrite) = match &action {
            FileAction::Put { mode, overwrite, .. } | FileAction::Write { mode, overwrite } => {
                (mode.as_deref().map(parse_mode).transpose(), None, *overwrite)
            }
            FileAction::Upload { mode, modified, overwrite } => {
                (mode.map(|mode| parse_mode(&format!("{mode:o}"))).transpose(), *modified, *overwrite)
            }
            _ => (Ok(None), None, true),
        };
        let replaces = if overwrite { Replaces::Anything } else { Replaces::Nothing };
        let asks = !self.admit(Verb::Put { mode: None, modified, replaces: replaces.clone() })?.1.asking.is_empty();
        let mode = mode?;
        let source = match &action {
            FileAction::Put { from, .. } => {
                local::check_source(self.profile, from)?;
                Some((from.typed.to_string_lossy(), from.real.to_string_lossy(), from.size))
            }
            FileAction::Upload { .. } => Some((self.path.into(), "by SFTP".into(), 0)),
            _ => None,
        };
        // If nobody is asked, the put itself finds what is wrong with the destination, a round trip sooner.
        if asks {
            self.fetch(Verb::Probe { overwrite }).await?.map_err(|failure| Refusal::new(self.path, failure))?;
        }
        if let Some((name, origin, size)) = source {
            let content = self.scanned(caller.spool(self.profile.max_upload, size).await?, &name).await?;
            let details = vec![format!("upload {origin}: {}", content.summary()), format!("to {}", self.path)];
            return Ok(Upload { verb: Verb::Put { mode, modified, replaces }, content, details });
        }
        let old =
            if overwrite { self.fetch(Verb::Get(Part::Bytes(0, MAX_TEXT as u64))).await? } else { Err(String::new()) };
        if let Some(failure) = old.as_ref().err().filter(|failure| overwrite && !failure.starts_with("No such file")) {
            return Err(Refusal::new(self.path, format!("its present text cannot be read: {failure}"))
                .hint("--put")
                .into());
        }
        let content = self.new_text(caller, action, &old).await?;
        let (before, after) =
            (String::from_utf8_lossy(old.as_deref().unwrap_or_default()), String::from_utf8_lossy(&content.bytes));
        if after.matches(REDACTED).count() > before.matches(REDACTED).count() {
            let reason = format!("the new text holds {REDACTED}, which stands for a value that you were not shown");
            return Err(Refusal::new(self.path, reason)
                .hint("--edit with only the text to change, which leaves that value as it is")
                .into());
        }
        // Only the old text can hold a secret, so masking hides nothing that is being written.
        let diff = if asks { self.broker.mask(&self.diff(before.into(), after.into()).await?) } else { String::new() };
        if diff.len() > MAX_DIFF {
            return Err(Refusal::new(self.path, "the change is too long for an operator to read")
                .hint("smaller edits, or --put")
                .into());
        }
        let details = [format!("new text: {}", content.summary())]
            .into_iter()
            .chain(diff.split('\n').map(String::from))
            .collect();
        let replaces =
            old.map_or(Replaces::Nothing, |old| Replaces::Only(data_encoding::HEXLOWER.encode(&Sha256::digest(old))));
        Ok(Upload { verb: Verb::Put { mode, modified, replaces }, content, details })
    }

    async fn new_text(
        &self,
        caller: &mut Caller<'_>,
        action: FileAction,
        old: &Result<Vec<u8>, String>,
    ) -> Result<Spool, Ending> {
        let refuse = |reason: String| Refusal::new(self.path, reason);
        let (find, with, count, old) = match (action, old) {
            (FileAction::Replace { .. } | FileAction::Rewrite, Err(failure)) => {
                return Err(refuse(failure.clone()).into());
            }
            (FileAction::Replace { find, with, count }, Ok(old)) => (find, with, count, old),
            (action, _) => {
                let text = caller.spool((MAX_TEXT as u64).min(self.profile.max_upload), 0).await?;
                if text.bytes.is_empty() && matches!(action, FileAction::Rewrite) {
                    return Err(refuse("no new text came on standard input".into())
                        .hint("FIND and REPLACE, or --write --overwrite to empty it")
                        .into());
                }
                return self.scanned(text, "(the text)").await;
            }
        };
        let old = str::from_utf8(old).map_err(|_| refuse("it is not UTF-8 text".into()).hint("--get and --put"))?;
        // A file with CRLF keeps them, though the agent typed plain newlines.
        let is_crlf = old.contains('\n') && old.matches('\n').count() == old.matches("\r\n").count();
        let as_file = |text: String| if is_crlf && !text.contains('\r') { text.replace('\n', "\r\n") } else { text };
        let (find, with) = (as_file(find), as_file(with));
        let found = if find.is_empty() { 0 } else { old.matches(&find).count() };
        if found != count || found == 0 {
            let hint = if find.contains(REDACTED) {
                "text that has no masked value in it"
            } else if found == 0 {
                "read the file, and copy the text exactly"
            } else {
                "more of the text around it, or --count"
            };
            return Err(refuse(format!("the text to find stands in it {found} times, not {count}")).hint(hint).into());
        }
        if old.len() + found * with.len() > 2 * MAX_TEXT {
            return Err(refuse(format!("it would grow past the limit of {MAX_TEXT} bytes for text")).into());
        }
        self.scanned(Spool::of(with.as_bytes())?, "(the new text)").await?;
        Spool::of(old.replace(&find, &with).as_bytes())
    }

    async fn diff(&self, before: String, after: String) -> Result<String, Ending> {
        let path = self.path.to_string();
        tokio::task::spawn_blocking(move || super::apply::diff(&path, &path, &before, &after))
            .await
            .map_err(Ending::not_started)
    }

    async fn scanned(&self, content: Spool, name: &str) -> Result<Spool, Ending> {
        let masker = self.broker.store.borrow().masker.clone();
        let scanned = tokio::task::spawn_blocking(move || scan::scan(&masker, &content.bytes).map(|()| content));
        let refuse =
            |reason| Refusal::new(name, reason).hint("leave the secret out, or have a person send this file").into();
        scanned.await.map_err(Ending::not_started)?.map_err(refuse)
    }

    /// Judges an operation on the request's path, and makes it the line on record.
    fn admit(&mut self, verb: Verb) -> Result<(String, Admitted), Ending> {
        let line = FileOp::new(verb, self.path).to_string();
        self.record.line = self.broker.for_record(&line, MAX_LINE);
        self.broker.admit(self.profile, self.to, &line, self.record).map(|admitted| (line, admitted))
    }

    /// A look at the destination, whose result stays in the broker. The inner error is the server's reason for failing.
    async fn fetch(&self, verb: Verb) -> Result<Result<Vec<u8>, String>, Ending> {
        let line = FileOp::new(verb, self.path).to_string();
        let mut record =
            Record { id: Some(CallId::random()), line: self.broker.for_record(&line, MAX_LINE), ..self.record.clone() };
        let admitted = self.broker.admit(self.profile, self.to, &line, &mut record)?;
        let approved_by = self.record.id.map(|id| format!("part of {id}"));
        let order = Order { line, filter: Filter::None, approved_by, ..Order::default() };
        match self.broker.run_part(admitted, order, record, MAX_TEXT, None).await {
            ([content, _], Ending { outcome: Outcome::Done, status: Some(0), .. }) => Ok(Ok(content)),
            ([_, said], Ending { outcome: Outcome::Done, .. }) => {
                Ok(Err(String::from_utf8_lossy(&said).trim().rsplit(": ").next().unwrap_or_default().into()))
            }
            (_, Ending { outcome: Outcome::Truncated, .. }) => Err(Refusal::new(
                self.path,
                format!("it is over max_output, or the limit of {MAX_TEXT} bytes for text"),
            )
            .hint("--put")
            .into()),
            (_, ending @ Ending { outcome: Outcome::Refused, .. }) => Err(ending),
            (_, ending) => Err(Ending::not_started(ending.message.unwrap_or_default())),
        }
    }
}
