//! One connection from `corvid-admin`. Nothing is done, or told, before the passphrase is proved.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};
use serde::Serialize;
use serde_bytes::ByteBuf;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::approvals::Verdict;
use super::config::{check_name, user_name};
use super::link::{Event, Link};
use super::mask::MIN_SECRET;
use super::store::Store;
use super::vault::Keys;
use super::{Broker, connect};
use crate::core::line::MAX_LINE;
use crate::core::wire::audit::{self, Record};
use crate::core::wire::link::ToGate;
use crate::core::wire::operator::{Done, Failure, Grant, Request, Status};
use crate::core::wire::session::{Greeting, Kdf, MAX_MESSAGE, Session, VERSION};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CallId, frame};
use crate::os::{self, Locked};

impl Broker {
    pub(super) async fn serve_operator(
        &'static self,
        mut stream: UnixStream,
        uid: u32,
    ) -> io::Result<()> {
        let keys = self.store.borrow().keys.clone();
        let challenge = os::random();
        stream
            .write_all(&frame::encode(&Greeting {
                version: VERSION,
                kdf: keys.kdf.clone(),
                challenge,
            }))
            .await?;
        let (theirs, proof): ([u8; 32], ByteBuf) = timeout(
            Duration::from_secs(300),
            frame::read_async(&mut stream, 256),
        )
        .await??;
        let mut session = Session::new(&keys.master, &challenge, &theirs, true)?;
        if session.open::<()>(&proof).is_err() {
            let _ = self.record(Record {
                event: audit::Event::Operator,
                profile: user_name(uid),
                line: "unlock".into(),
                decision: Some(audit::Decision::Refuse),
                reason: Some("wrong passphrase".into()),
                ..Record::default()
            });
            return stream.write_all(&frame::encode(&ByteBuf::new())).await;
        }
        stream
            .write_all(&frame::encode(&session.seal(&())?))
            .await?;
        while let Ok(sealed) = frame::read_async::<ByteBuf>(&mut stream, MAX_MESSAGE).await {
            // A session ends with the passphrase that opened it.
            if !Rc::ptr_eq(&keys, &self.store.borrow().keys) {
                break;
            }
            let reply = self.act(session.open(&sealed)?, uid).await;
            stream
                .write_all(&frame::encode(&session.seal(&reply)?))
                .await?;
        }
        Ok(())
    }

    /// A change is recorded before it is made. Only what stops calls goes ahead without a record.
    async fn act(&'static self, request: Request, uid: u32) -> Result<Value, Failure> {
        let action = describe(&request);
        let only_stops = matches!(
            request,
            Request::Halt { halted: true }
                | Request::Stop
                | Request::Deny { .. }
                | Request::GrantRevoke { .. }
        );
        if let Some(action) = &action {
            self.record_action(uid, action, None)
                .or_else(|error| if only_stops { Ok(()) } else { Err(error) })?;
        }
        let reply = self.perform(request, uid).await;
        if let (Some(action), Err(reason)) = (&action, &reply) {
            let _ = self.record_action(uid, action, Some(reason.to_string()));
        }
        reply
    }

    async fn perform(&'static self, request: Request, uid: u32) -> Result<Value, Failure> {
        match request {
            Request::Status => json(self.status()),
            Request::Stop => {
                self.stopping.notify_one();
                json(Done::saying("the broker has stopped"))
            }
            Request::Apply { digest } => json(self.apply(digest)?),
            Request::HostList => json(self.host_views()),
            Request::HostAdd {
                name,
                settings,
                confirmed_role,
            } => json(self.add_host(&name, settings, confirmed_role)?),
            Request::HostSet {
                name,
                settings,
                confirmed_role,
            } => json(self.set_host(&name, settings, confirmed_role)?),
            Request::HostRemove { name } => json(self.remove_host(&name)?),
            Request::HostTest { name } => json(self.test_host(&name).await?),
            Request::HostExamine { name } => json(self.examine(&name).await?),
            Request::NextKey { name } => json(self.next_key(&name)?),
            Request::UseNextKey { name } => json(self.use_next_key(&name).await?),
            Request::RoleList => json(self.role_views()),
            Request::RoleSet { name, text } => json(self.set_role(&name, text)?),
            Request::ProposalList => json(self.proposal_views()),
            Request::ProposalAccept {
                id,
                digest,
                host_key,
            } => json(self.accept(id, &digest, host_key)?),
            Request::ProposalReject { id, reason } => json(self.reject(id, reason)?),
            Request::AgentList => json(self.profile_views()),
            Request::Probe {
                address,
                port,
                jump,
            } => {
                let probe = async {
                    connect::probe(
                        &address,
                        port,
                        self.tunnel(jump.as_deref()).await?.as_deref(),
                    )
                    .await
                };
                json(
                    self.within_connect_timeout(probe)
                        .await
                        .map_err(|failed| failed.message)?
                        .to_string(),
                )
            }
            Request::CredentialAdd { name, credential } => {
                json(self.add_credential(&name, credential)?)
            }
            Request::CredentialRemove { name } => json(self.remove_credential(&name)?),
            Request::CredentialList => json(self.credential_list()),
            Request::AgentAdd {
                name,
                user,
                hosts,
                token,
                only_reads,
            } => json(self.add_agent(&name, &user, &hosts, token, only_reads)?),
            Request::AgentRemove { name } => json(self.remove_agent(&name)?),
            Request::AgentEnable { name, enabled } => json(self.enable_agent(&name, enabled)?),
            Request::Signer => json(
                PublicKey::new(
                    KeyData::Ed25519(Ed25519PublicKey(self.signer.public.to_bytes())),
                    "corvid-ssh:signer",
                )
                .to_openssh()?,
            ),
            Request::Passphrase { kdf, master } => json(self.change_passphrase(kdf, &master)?),
            Request::SecretAdd { name, value } => json(self.save_secret(&name, Some(&value))?),
            Request::SecretRemove { name } => json(self.save_secret(&name, None)?),
            Request::SecretList => json(
                self.store
                    .borrow()
                    .contents
                    .masked
                    .keys()
                    .collect::<Vec<_>>(),
            ),
            Request::Pending { changed_since } => json(self.approvals.pending(changed_since).await),
            Request::Approve { id, grant_seconds } => json(self.approve(id, uid, grant_seconds)?),
            Request::Deny { id, reason } => {
                self.approvals.decide(id, Verdict::Denied { reason })?;
                json(Vec::<Grant>::new())
            }
            Request::GrantAdd {
                host,
                template,
                profile,
                seconds,
            } => json([self.grant(&host, &template, profile, seconds)?]),
            Request::GrantList => json(self.grants.list()),
            Request::GrantRevoke { id } if self.grants.revoke(id) => {
                json(Done::saying(format!("revoked grant {id}")))
            }
            Request::GrantRevoke { id } => {
                Err(format!("there is no grant {id}: see corvid-admin grant list").into())
            }
            Request::Halt { halted } => json(self.halt(halted)?),
            Request::AuditHead => json((
                self.audit.borrow().key.public.to_bytes(),
                &self.audit.borrow().head,
            )),
            Request::GateRecord { host } => json(self.gate_record(&host).await?),
        }
    }

    pub(super) fn record_action(
        &self,
        uid: u32,
        action: &str,
        failure: Option<String>,
    ) -> Result<(), String> {
        let line =
            self.for_record(action, MAX_LINE) + if failure.is_some() { " failed" } else { "" };
        let failure = failure.map(|failure| self.for_record(&failure, MAX_LINE));
        self.record(Record {
            event: audit::Event::Operator,
            profile: user_name(uid),
            line,
            reason: failure,
            ..Record::default()
        })
    }

    fn status(&self) -> Status {
        let waiting = self.jobs.count_live(|job| job.state.borrow().waiting);
        Status {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            halted: self.store.borrow().contents.halted,
            running: self.jobs.count_live(|_| true) - waiting,
            waiting,
            unapplied_edits: self.has_unapplied_edits(),
            proposals: self.proposals.count_open(),
        }
    }

    fn halt(&self, halted: bool) -> Result<Done, Failure> {
        let mut contents = self.contents();
        contents.halted = halted;
        if !halted {
            self.commit(self.draft(contents)?)?;
            return Ok(Done::saying("resumed"));
        }
        // The halt holds even if the disk will not take it.
        self.install(self.draft(contents)?);
        self.store
            .borrow()
            .save(&self.home)
            .map_err(|error| format!("halted, but a restart would lift it: {error}"))?;
        Ok(Done::saying(
            "halted: every call is stopped and refused until `corvid-admin resume`",
        ))
    }

    fn approve(
        &self,
        id: CallId,
        uid: u32,
        grant_seconds: Option<u64>,
    ) -> Result<Vec<Grant>, Failure> {
        let time = grant_seconds.map(grant_time).transpose()?;
        let (profile, wanted) = self
            .approvals
            .decide(id, Verdict::Approved { by: user_name(uid) })?;
        Ok(time
            .map(|time| self.grants.add_for_call(&wanted, &profile, time))
            .unwrap_or_default())
    }

    fn grant(
        &self,
        host: &str,
        template: &str,
        profile: Option<String>,
        seconds: u64,
    ) -> Result<Grant, Failure> {
        let policy = self.policy();
        let host = policy.host(host)?;
        let bare = template.strip_prefix("sudo ").unwrap_or(template);
        let known = host.role.templates().find(|known| known.name == bare);
        if known.is_some_and(|known| known.approval) {
            return Err(format!(
                "`{bare}` has approval = true, so it asks every time: change that in the role"
            )
            .into());
        }
        let found = known.map(|known| known.sudo);
        let found = found.or(
            ["file.put", "file.get", "file.list", "file.stat", "builtin"]
                .contains(&bare)
                .then_some(false),
        );
        let found = found.ok_or_else(|| {
            format!(
                "role {} has no template `{bare}`: corvid-ssh --explain shows a line's",
                host.role.name
            )
        })?;
        if let Some(name) = profile
            .as_ref()
            .filter(|name| !policy.profiles.contains_key(*name))
        {
            return Err(format!("there is no profile `{name}`").into());
        }
        let name = if found {
            &format!("sudo {bare}")
        } else {
            template
        };
        Ok(self
            .grants
            .add_for_template(host, name, profile, grant_time(seconds)?))
    }

    fn change_passphrase(&self, kdf: Kdf, master: &[u8]) -> Result<Done, Failure> {
        let (keys, mut contents) = (Keys::new(kdf, Locked::copy_of(master)?)?, self.contents());
        contents.reseal(&self.store.borrow().keys, &keys)?;
        self.commit(Store::build(&self.home, keys.into(), contents)?)?;
        self.next_keys.take();
        Ok(Done::saying(
            "the passphrase is changed; copies of the old vault still open with the old one",
        ))
    }

    fn save_secret(&self, name: &str, value: Option<&str>) -> Result<Done, Failure> {
        let mut contents = self.contents();
        let message = match value {
            Some(value) if (MIN_SECRET..=4096).contains(&value.len()) => {
                contents.masked.insert(
                    check_name(name)?,
                    self.store.borrow().keys.seal(value.as_bytes())?,
                );
                format!("{name} is masked from now on")
            }
            Some(_) => return Err(format!("a secret must have {MIN_SECRET} to 4096 bytes").into()),
            None if contents.masked.remove(name).is_some() => format!("removed {name}"),
            None => {
                return Err(
                    format!("there is no secret `{name}`: see corvid-admin secret list").into(),
                );
            }
        };
        self.commit(self.draft(contents)?)?;
        Ok(Done::saying(message))
    }

    async fn gate_record(&'static self, name: &str) -> Result<String, Failure> {
        let policy = self.policy();
        let host = Some(policy.host(name)?)
            .filter(|host| !host.plain)
            .ok_or("a plain host has no gate, and so no record")?;
        self.read_record(host, &self.link(host, false).await?).await
    }

    pub(super) async fn read_record(
        &self,
        host: &super::config::Host,
        link: &Rc<Link>,
    ) -> Result<String, Failure> {
        let (policy, id) = (self.policy(), CallId::random());
        let exchange = link.begin(
            id,
            &ToGate::Record(id, self.sign(Purpose::Record, host, link, id)),
        );
        let mut text = Vec::new();
        while text.len() < MAX_MESSAGE / 3 {
            match timeout(policy.connect_timeout, exchange.next()).await? {
                Event::Output(_, bytes) => text.extend(bytes),
                Event::End(ending) => {
                    return ending.message.map_or_else(
                        || Ok(self.mask(&String::from_utf8_lossy(&text))),
                        |why| Err(why.into()),
                    );
                }
                Event::Lost(reason) => return Err(reason.into()),
            }
        }
        Err("the gate sent more than its record can hold".into())
    }
}

fn grant_time(seconds: u64) -> Result<Duration, String> {
    crate::core::policy::parse_duration(&format!("{seconds}s"))
}

fn json(reply: impl Serialize) -> Result<Value, Failure> {
    Ok(serde_json::to_value(reply)?)
}

/// A request as the audit log shows it, with no secret. None if it only looks.
fn describe(request: &Request) -> Option<String> {
    Some(match request {
        Request::Status
        | Request::HostList
        | Request::RoleList
        | Request::ProposalList
        | Request::AgentList
        | Request::NextKey { .. }
        | Request::Signer
        | Request::SecretList
        | Request::GrantList
        | Request::AuditHead => return None,
        Request::CredentialList | Request::Apply { digest: None } | Request::Pending { .. } => {
            return None;
        }
        Request::Stop => "stop".into(),
        Request::Apply {
            digest: Some(digest),
        } => format!("apply {digest}"),
        Request::HostAdd { name, settings, .. } => {
            format!("host add {name} {}", settings.summary())
        }
        Request::HostSet { name, settings, .. } => {
            format!("host set {name} {}", settings.summary())
        }
        Request::HostRemove { name } => format!("host remove {name}"),
        Request::HostTest { name } => format!("host test {name}"),
        Request::HostExamine { name } => format!("doctor {name}"),
        Request::RoleSet {
            name,
            text: Some(text),
        } => format!("role set {name} {}", audit::hash(text.as_bytes())),
        Request::RoleSet { name, text: None } => format!("role remove {name}"),
        Request::ProposalAccept { id, .. } => format!("proposal accept {id}"),
        Request::ProposalReject { id, .. } => format!("proposal reject {id}"),
        Request::UseNextKey { name } => format!("host rotate {name}"),
        Request::Probe { address, port, .. } => format!("probe {address} port {port}"),
        Request::CredentialAdd { name, .. } => format!("credential add {name}"),
        Request::CredentialRemove { name } => format!("credential remove {name}"),
        Request::AgentAdd {
            name, user, hosts, ..
        } => format!("agent add {name} for {user}: {}", hosts.join(" ")),
        Request::AgentRemove { name } => format!("agent remove {name}"),
        Request::AgentEnable { name, enabled } => {
            format!(
                "agent {} {name}",
                if *enabled { "enable" } else { "disable" }
            )
        }
        Request::Passphrase { .. } => "passphrase".into(),
        Request::SecretAdd { name, .. } => format!("secret add {name}"),
        Request::SecretRemove { name } => format!("secret remove {name}"),
        Request::Approve {
            id,
            grant_seconds: None,
        } => format!("approve {id}"),
        Request::Approve {
            id,
            grant_seconds: Some(seconds),
        } => format!("approve {id} and grant for {seconds}s"),
        Request::Deny { id, .. } => format!("deny {id}"),
        Request::GrantAdd {
            host,
            template,
            seconds,
            ..
        } => format!("grant add {host} {template} for {seconds}s"),
        Request::GrantRevoke { id } => format!("grant revoke {id}"),
        Request::Halt { halted } => if *halted { "halt" } else { "resume" }.into(),
        Request::GateRecord { host } => format!("audit reconcile {host}"),
    })
}
