//! `doctor`'s part on a server: showing that the gate refuses what it must, and runs what it should.

mod packs;
mod ways_in;

use std::rc::Rc;
use std::time::Duration;

use tokio::time::timeout;

use super::Broker;
use super::config::Host;
use super::link::{Event, Link};
use crate::broker::connect::REFUSED_LOGIN;
use crate::core::policy::Class;
use crate::core::wire::audit::{self, DOCTOR_LINE, Record};
use crate::core::wire::link::{Call, Input, ToGate};
use crate::core::wire::operator::{Failure, Finding};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CallId, Ending, Outcome};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The most of a call's output that is looked at.
const MAX_OUTPUT: usize = 64 << 10;

/// Links of `doctor`'s own. A new login sees the account's groups and the gate as they are now.
struct Links {
    own: Rc<Link>,
    /// None if the role has no use for the root stage, or it does not start.
    root: Option<Rc<Link>>,
}

/// How one of `doctor`'s calls ended.
struct Answer {
    id: CallId,
    ending: Ending,
    /// Both streams, masked.
    output: String,
}

impl Broker {
    pub(super) async fn examine(&'static self, name: &str) -> Result<Vec<Finding>, Failure> {
        let host = self.policy().host(name)?.clone();
        let enrol = format!(
            "corvid-admin enrol {} --via ADMIN@{}",
            host.name, host.target.address
        );

        let mut found = Vec::new();
        match timeout(
            2 * self.policy().connect_timeout,
            self.try_guard(&host, &enrol, &mut found),
        )
        .await
        {
            Ok(Ok(Some(links))) if !found.iter().any(Finding::is_fatal) => {
                found.extend(self.try_packs(&host, &links).await);
            }
            Ok(Ok(_)) => {}
            Ok(Err(error)) => found.push(Finding::failed(self.mask(&error), &enrol)),
            Err(_) => found.push(Finding::failed(
                "the server stopped answering",
                "run this again",
            )),
        }

        // Agents get a new login too, so that they meet what was just found, and not an older gate or older groups.
        self.pool.forget(&host);
        Ok(found)
    }

    /// `enrol` is the fix for most of what fails here. None for a host that has no gate.
    async fn try_guard(
        &self,
        host: &Host,
        enrol: &str,
        found: &mut Vec<Finding>,
    ) -> Result<Option<Links>, String> {
        let connection = match self.log_in(host).await {
            Ok(connection) => connection,
            Err(failed) if failed.message.contains(REFUSED_LOGIN) => {
                let fix = format!(
                    "if it is not enrolled, {enrol}. Otherwise sshd's log says why (journalctl -u ssh -u sshd): look \
                     at AllowUsers, AuthenticationMethods and PAM"
                );
                let what = format!("sshd {REFUSED_LOGIN} as {}", host.target.user);
                found.push(Finding::failed(what, &fix));
                return Ok(None);
            }
            Err(failed) => return Err(failed.message),
        };
        found.push(Finding::passed("the pin matches, and the login works"));
        if host.plain {
            let fix = format!("corvid-admin host set {} --gated, then enrol it", host.name);
            found.push(Finding::failed(
                "it is a plain host: nothing is confined, and its login key is worth a shell",
                &fix,
            ));
            return Ok(None);
        }

        let tried = ways_in::try_all(&connection, host.target.port).await;
        for (what, works) in tried.map_err(|error| format!("the connection broke off: {error}"))? {
            found.push(Finding::of(
                !works,
                format!("{what} is refused"),
                format!("{what} is allowed"),
                enrol,
            ));
        }

        let own = Link::open(connection, false, drop).await?;
        found.push(Finding::passed("the gate is forced"));
        self.try_gate(host, &own, enrol, found).await?;

        let mut root = None;
        if host.role.uses_sudo() {
            let connection = self.log_in(host).await.map_err(|failed| failed.message)?;
            root = Some(Link::open(connection, true, drop).await?);
            found.push(Finding::passed("the root stage starts"));
        }
        Ok(Some(Links { own, root }))
    }

    async fn try_gate(
        &self,
        host: &Host,
        link: &Rc<Link>,
        enrol: &str,
        found: &mut Vec<Finding>,
    ) -> Result<(), String> {
        let ours = env!("CARGO_PKG_VERSION");
        let theirs = &link.hello.version;
        let is_same_release = theirs == ours;
        found.push(if is_same_release {
            Finding::passed(format!("both ends are release {ours}"))
        } else {
            Finding::limiting(
                format!("the gate is release {theirs}, and the broker {ours}"),
                enrol,
            )
        });
        found.push(match link.hello.landlock_abi {
            0 => Finding::limiting(
                "the kernel has no Landlock",
                "boot one that has, with landlock in lsm=",
            ),
            abi => Finding::passed(format!("Landlock ABI {abi}")),
        });

        // A built-in that does nothing. On this very connection, it also shows `reconcile` whose the attempts before
        // it were.
        let Answer { id, ending, .. } =
            self.call_once(host, link, DOCTOR_LINE, Class::Read).await?;
        found.push(match ending.message {
            None => Finding::passed("a call runs"),
            Some(message) => Finding::failed(format!("a call does not run: {message}"), enrol),
        });

        let ours = host.role.digest();
        let theirs = link
            .role_digest
            .borrow()
            .clone()
            .unwrap_or("unknown".into());
        let differs = format!("the server's role is {theirs}, and the applied one {ours}");
        found.push(if ours == theirs {
            Finding::passed(format!(
                "both ends have role {}, digest {ours}",
                host.role.name
            ))
        } else if is_same_release {
            Finding::failed(differs, enrol)
        } else {
            // A digest covers the packs, which change from release to release.
            Finding::limiting(differs, enrol)
        });

        let record = self.read_record(host, link).await.unwrap_or_default();
        let Some(entry) = record
            .lines()
            .rfind(|entry| entry.contains(&id.to_string()))
        else {
            let fix =
                "free some space in the account's home folder, or give the gate --record FOLDER";
            found.push(Finding::failed("the gate's record lacks the call", fix));
            return Ok(());
        };
        found.push(Finding::passed("the gate logs each call"));
        found.push(Finding::of(
            entry.contains(DOCTOR_LINE),
            "the gate knows this broker's signer",
            "the gate does not know this broker's signer, so no write can run",
            enrol,
        ));
        Ok(())
    }

    /// Runs a line of `doctor`'s own. The operator asked for it, so nobody is asked again; it is recorded like any other.
    async fn call_once(
        &self,
        host: &Host,
        link: &Rc<Link>,
        line: &str,
        class: Class,
    ) -> Result<Answer, String> {
        let id = CallId::random();
        let record = Record {
            id: Some(id),
            profile: "doctor".into(),
            host: Some(host.name.clone()),
            line: self.mask(line),
            class: Some(class),
            decision: Some(audit::Decision::Allow),
            ..Record::default()
        };
        self.record(Record {
            event: audit::Event::Start,
            ..record.clone()
        })?;

        let mut call = Call::new(id, line, class, Input::None, CALL_TIMEOUT);
        if class > Class::Read {
            call.signature = self.sign(Purpose::to_run(&call), host, link, id);
        }
        let exchange = link.begin(id, &ToGate::Call(call));

        let mut output = Vec::new();
        let receive = async {
            loop {
                match exchange.next().await {
                    Event::Output(_, bytes) if output.len() < MAX_OUTPUT => output.extend(bytes),
                    Event::Output(..) => {}
                    Event::End(ending) => return ending,
                    Event::Lost(reason) => return Ending::new(Outcome::Unknown, reason),
                }
            }
        };
        let silent = |_| Ending::new(Outcome::Unknown, "the server stopped answering");
        let ending = timeout(2 * CALL_TIMEOUT, receive)
            .await
            .unwrap_or_else(silent);

        Ok(Answer {
            id,
            ending: self.conclude(record, ending),
            output: self.mask(&String::from_utf8_lossy(&output)),
        })
    }
}
