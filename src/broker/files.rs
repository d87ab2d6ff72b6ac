//! File requests: the checks that come before anyone is asked. The transfer itself is an ordinary call.

use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::caller::Caller;
use super::config::Profile;
use super::input::{Spool, Stdin};
use super::order::{Admitted, Filter, Order, PartOf};
use super::pipeline::Entered;
use super::replacement::Replacement;
use super::stand_ins::StandIn;
use super::{Broker, difference, local, scan};
use crate::core::line::{MAX_LINE, Refusal};
use crate::core::policy::file::{FileOp, Part, Replaces, Verb, parse_mode};
use crate::core::secrets::{Certainty, merge};
use crate::core::wire::agent::{Destination, FileAction};
use crate::core::wire::audit::Record;
use crate::core::wire::operator::Safety;
use crate::core::wire::{CallId, Ending, Failure, Outcome};

/// The largest file that is written or edited as text.
pub const MAX_TEXT: usize = 4 << 20;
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

/// What the caller wants the file to hold.
enum Wanted {
    File { origin: String, content: Spool },
    Text { content: Spool, must_exist: bool },
    Replacement(Replacement),
}

/// A put that is ready to be sent.
struct Upload {
    replaces: Replaces,
    content: Spool,
    details: Vec<String>,
}

/// The answer to a look at the destination. A failure has the server's reason.
enum Fetched {
    Content(Vec<u8>),
    Absent(String),
    Failed(String),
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
        let mut request = Request {
            broker: self,
            profile,
            to,
            path,
            record,
        };
        let mut order = Order {
            may_leave,
            ..Order::default()
        };
        let verb = match action {
            FileAction::Stat { follow } => Verb::Stat { follow },
            FileAction::Probe => {
                caller.to.print(&profile.max_upload.to_string());
                Verb::Probe {
                    overwrite: true,
                    mode: None,
                }
            }
            FileAction::Download => {
                order.filter = Filter::Exact;
                Verb::Copy
            }
            FileAction::List => Verb::List,
            FileAction::Read(part) => {
                let (part, lead_in) = part.with_lead_in();
                order.filter = lead_in.map_or(Filter::Masked, Filter::MaskedAfter);
                Verb::Get(part)
            }
            FileAction::Get { into, overwrite } => {
                request.admit(Verb::Copy)?;
                local::check_destination(profile, &into, overwrite)?;
                order.filter = Filter::Exact;
                Verb::Copy
            }
            action => request.upload(caller, action, &mut order).await?,
        };

        let (line, mut admitted) = request.admit(verb)?;
        self.resolve(&mut admitted, &line).await?;
        self.enter(admitted, Order { line, ..order }, record)
    }
}

impl Request<'_> {
    /// Fills in the order for a put, and gives its verb.
    async fn upload(
        &mut self,
        caller: &mut Caller<'_>,
        action: FileAction,
        order: &mut Order,
    ) -> Result<Verb, Ending> {
        let (mode, modified, overwrite) = match &action {
            FileAction::Put {
                mode, overwrite, ..
            }
            | FileAction::Write { mode, overwrite } => (
                mode.as_deref().map(parse_mode).transpose(),
                None,
                *overwrite,
            ),
            FileAction::Upload {
                mode,
                modified,
                overwrite,
            } => (
                mode.map(|mode| parse_mode(&format!("{mode:o}")))
                    .transpose(),
                *modified,
                *overwrite,
            ),
            _ => (Ok(None), None, true),
        };
        // Text replaces only the file that it was held against, and that one's hash is not known yet.
        let is_file = matches!(action, FileAction::Put { .. } | FileAction::Upload { .. });
        let replaces = match overwrite {
            true if is_file => Replaces::Anything,
            true => Replaces::Only("unknown".into()),
            false => Replaces::Nothing,
        };
        let (_, admitted) = self.admit(Verb::Put {
            mode: None,
            modified,
            replaces: replaces.clone(),
        })?;
        let mode = mode?;

        let wanted = self.receive(caller, action).await?;
        // On a strict host nothing of the file may be learnt unasked, and a refusal would tell of it.
        order.is_blind = admitted.asks && admitted.host.safety == Safety::Strict;

        match self.prepare(wanted, overwrite, mode, admitted.asks).await {
            Ok(upload) => {
                order.stdin = Stdin::Spooled(Rc::new(upload.content));
                order.details = Some(upload.details);
                Ok(Verb::Put {
                    mode,
                    modified,
                    replaces: upload.replaces,
                })
            }
            Err(ending) if order.is_blind && ending.outcome == Outcome::Refused => {
                let mut details = vec![
                    "this will change nothing; approving it only tells the agent why:".to_string(),
                ];
                details.extend(
                    ending
                        .message
                        .iter()
                        .flat_map(|message| message.lines())
                        .map(String::from),
                );
                order.details = Some(details);
                order.deferred = Some(ending);
                Ok(Verb::Put {
                    mode,
                    modified,
                    replaces,
                })
            }
            Err(ending) => Err(ending),
        }
    }

    /// Takes in what the caller sends, and searches it. Nothing here depends on the server.
    async fn receive(&self, caller: &mut Caller<'_>, action: FileAction) -> Result<Wanted, Ending> {
        let limit = self.profile.max_upload;
        match action {
            FileAction::Put { from, .. } => {
                local::check_source(self.profile, &from)?;
                let content = self
                    .scanned(
                        caller.spool(limit, from.size).await?,
                        &from.typed.to_string_lossy(),
                    )
                    .await?;
                Ok(Wanted::File {
                    origin: from.real.to_string_lossy().into(),
                    content,
                })
            }
            FileAction::Upload { .. } => {
                let content = self
                    .scanned(caller.spool(limit, 0).await?, self.path)
                    .await?;
                Ok(Wanted::File {
                    origin: "by SFTP".into(),
                    content,
                })
            }
            FileAction::Replace { find, with, count } => {
                self.scanned(Spool::of(with.as_bytes())?, "(the new text)")
                    .await?;
                Ok(Wanted::Replacement(Replacement { find, with, count }))
            }
            action => {
                let must_exist = matches!(action, FileAction::Rewrite);
                let text = caller.spool(limit.min(MAX_TEXT as u64), 0).await?;
                if text.bytes.is_empty() && must_exist {
                    return Err(
                        Refusal::new(self.path, "no new text came on standard input")
                            .hint("FIND and REPLACE, or --write --overwrite to empty it")
                            .into(),
                    );
                }
                Ok(Wanted::Text {
                    content: self.scanned(text, "(the text)").await?,
                    must_exist,
                })
            }
        }
    }

    /// Looks at the destination, and works out what is to be written there.
    async fn prepare(
        &self,
        wanted: Wanted,
        overwrite: bool,
        mode: Option<u32>,
        asks: bool,
    ) -> Result<Upload, Ending> {
        // If nobody is asked, the put itself finds what is wrong with the destination, a round trip sooner.
        let probe = Verb::Probe { overwrite, mode };
        if asks && let Fetched::Absent(reason) | Fetched::Failed(reason) = self.fetch(probe).await?
        {
            return Err(Refusal::new(self.path, reason).into());
        }

        let (old, content, replacement) = match wanted {
            Wanted::File { origin, content } => {
                return self.prepare_file(&origin, content, overwrite).await;
            }
            Wanted::Text { content, .. } if !overwrite => (None, content, None),
            Wanted::Text {
                content,
                must_exist,
            } => (self.present_text(must_exist).await?, content, None),
            Wanted::Replacement(replacement) => {
                let old = self.present_text(true).await?.unwrap_or_default();
                let new = replacement.apply(self.path, &old)?;
                (
                    Some(old),
                    Spool::of(new.as_bytes())?,
                    Some(replacement.with),
                )
            }
        };

        let before = old.as_deref().unwrap_or_default();
        merge::kept_lines(before, &content.bytes).map_err(|why| why.refusal(self.path))?;
        self.check_nothing_stands_in(before, &content.bytes)?;

        let replaces = match &old {
            Some(old) => Replaces::Only(data_encoding::HEXLOWER.encode(&Sha256::digest(old))),
            None => Replaces::Nothing,
        };
        let mut details = vec![format!("new text: {}", content.summary())];
        if asks {
            details.extend(
                self.difference(old.unwrap_or_default(), content.bytes.clone(), replacement)
                    .await?,
            );
        }
        Ok(Upload {
            replaces,
            content,
            details,
        })
    }

    async fn prepare_file(
        &self,
        origin: &str,
        content: Spool,
        overwrite: bool,
    ) -> Result<Upload, Ending> {
        // Where the old text cannot be had, the lines that were shown are all there is to go by.
        let mut old = None;
        if overwrite
            && StandIn::ALL
                .iter()
                .any(|stand_in| stand_in.count_in(&content.bytes) > 0)
        {
            old = self.present_text(false).await.unwrap_or(None);
        }
        self.check_nothing_stands_in(old.as_deref().unwrap_or_default(), &content.bytes)?;

        let details = vec![
            format!("upload {origin}: {}", content.summary()),
            format!("to {}", self.path),
        ];
        Ok(Upload {
            replaces: if overwrite {
                Replaces::Anything
            } else {
                Replaces::Nothing
            },
            content,
            details,
        })
    }

    /// The new content may be the old, or any other file, as the caller was shown it.
    fn check_nothing_stands_in(&self, old: &[u8], new: &[u8]) -> Result<(), Refusal> {
        if str::from_utf8(old).is_err() {
            StandIn::Byte.check_not_added(self.path, old, new)?;
        }
        if StandIn::Secret.count_in(new) > 0
            && self
                .broker
                .store
                .borrow()
                .masker
                .finds_any(old, Certainty::ByContext)
        {
            StandIn::Secret.check_not_added(self.path, old, new)?;
        }
        self.broker.shown.check(self.path, old, new)
    }

    async fn present_text(&self, must_exist: bool) -> Result<Option<Vec<u8>>, Ending> {
        match self
            .fetch(Verb::Get(Part::Bytes(0, MAX_TEXT as u64)))
            .await?
        {
            Fetched::Content(old) => Ok(Some(old)),
            Fetched::Absent(reason) if must_exist => Err(Refusal::new(self.path, reason).into()),
            Fetched::Absent(_) => Ok(None),
            Fetched::Failed(reason) => Err(Refusal::new(
                self.path,
                format!("its present text cannot be read: {reason}"),
            )
            .hint("--put")
            .into()),
        }
    }

    async fn difference(
        &self,
        old: Vec<u8>,
        new: Vec<u8>,
        replacement: Option<String>,
    ) -> Result<Vec<String>, Ending> {
        let masker = self.broker.store.borrow().masker.clone();
        let path = self.path.to_string();
        let describe =
            move || difference::describe(&masker, &path, &old, &new, replacement.as_deref());
        let lines = tokio::task::spawn_blocking(describe)
            .await
            .map_err(Ending::not_started)?;

        if lines.iter().map(String::len).sum::<usize>() > MAX_DIFF {
            return Err(
                Refusal::new(self.path, "the change is too long for an operator to read")
                    .hint("smaller edits, or --put")
                    .into(),
            );
        }
        Ok(lines)
    }

    async fn scanned(&self, content: Spool, name: &str) -> Result<Spool, Ending> {
        let masker = self.broker.store.borrow().masker.clone();
        let scanned = tokio::task::spawn_blocking(move || {
            scan::scan(&masker, &content.bytes).map(|()| content)
        });
        let refuse = |reason| {
            Refusal::new(name, reason)
                .hint("leave the secret out, or have a person send this file")
                .into()
        };
        scanned.await.map_err(Ending::not_started)?.map_err(refuse)
    }

    /// Judges an operation on the request's path, and makes it the line on record.
    fn admit(&mut self, verb: Verb) -> Result<(String, Admitted), Ending> {
        let line = FileOp::new(verb, self.path).to_string();
        self.record.line = self.broker.for_record(&line, MAX_LINE);
        self.broker
            .admit(self.profile, self.to, &line, self.record)
            .map(|admitted| (line, admitted))
    }

    /// A look at the destination, whose result stays in the broker.
    async fn fetch(&self, verb: Verb) -> Result<Fetched, Ending> {
        let line = FileOp::new(verb, self.path).to_string();
        let mut record = Record {
            id: Some(CallId::random()),
            line: self.broker.for_record(&line, MAX_LINE),
            ..self.record.clone()
        };
        let admitted = self
            .broker
            .admit(self.profile, self.to, &line, &mut record)?;
        let order = Order {
            line,
            filter: Filter::None,
            part_of: self.record.id.map(PartOf::Preview),
            ..Order::default()
        };
        match self
            .broker
            .run_part(admitted, order, record, MAX_TEXT, None)
            .await
        {
            (
                [content, _],
                Ending {
                    outcome: Outcome::Done,
                    status: Some(0),
                    ..
                },
            ) => Ok(Fetched::Content(content)),
            (
                [_, said],
                Ending {
                    outcome: Outcome::Done,
                    failure,
                    ..
                },
            ) => {
                let reason = String::from_utf8_lossy(&said)
                    .trim()
                    .rsplit(": ")
                    .next()
                    .unwrap_or_default()
                    .into();
                Ok(if failure == Some(Failure::NotFound) {
                    Fetched::Absent(reason)
                } else {
                    Fetched::Failed(reason)
                })
            }
            (
                _,
                Ending {
                    outcome: Outcome::Truncated,
                    ..
                },
            ) => Err(Refusal::new(
                self.path,
                format!("it is over max_output, or the limit of {MAX_TEXT} bytes for text"),
            )
            .hint("--put")
            .into()),
            (
                _,
                ending @ Ending {
                    outcome: Outcome::Refused,
                    ..
                },
            ) => Err(ending),
            (_, ending) => Err(Ending::not_started(ending.message.unwrap_or_default())),
        }
    }
}
