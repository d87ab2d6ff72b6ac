//! `doctor`'s part on a server: trying, with the host's own credential, what a thief of it would.

use std::rc::Rc;

use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelOpenFailure};
use tokio::time::timeout;

use super::Broker;
use super::config::Host;
use super::connect::Connection;
use super::link::{Event, Link};
use crate::policy::Class;
use crate::wire::audit::{self, DOCTOR_LINE, Record};
use crate::wire::link::{Call, Input, ToGate};
use crate::wire::operator::{Failure, Finding};
use crate::wire::{CallId, Ending};

/// A shell answers this with 42, which is nowhere in what is sent.
const SUM: &str = "echo corvid-$((6*7))\n";
/// SFTP's first packet, and how its answer goes on after the length.
const SFTP_INIT: &[u8] = &[0, 0, 0, 5, 1, 0, 0, 0, 3];
const SFTP_VERSION: &[u8] = &[2, 0, 0, 0, 3];

impl Broker {
    pub(super) async fn examine(&'static self, name: &str) -> Result<Vec<Finding>, Failure> {
        let (host, mut found) = (self.policy().host(name)?.clone(), Vec::new());
        let limit = 2 * self.policy().connect_timeout;
        let ended = timeout(limit, self.try_all(&host, &mut found)).await;
        let fix = format!("corvid-admin enrol {} --via ADMIN@{}", host.name, host.target.address);
        if let Err(error) = ended.unwrap_or_else(|_| Err("the server stopped answering: run this again".into())) {
            found.push(Finding::failed(self.mask(&error), &fix));
        }
        found
            .iter_mut()
            .filter(|finding| finding.fix.as_deref() == Some(""))
            .for_each(|finding| finding.fix = Some(fix.clone()));
        Ok(found)
    }

    /// A finding with an empty fix is mended by enrolling.
    async fn try_all(&'static self, host: &Host, found: &mut Vec<Finding>) -> Result<(), String> {
        let connection = self.log_in(host).await.map_err(|failed| failed.message)?;
        found.push(Finding::passed("the pin matches, and the login works"));
        if host.plain {
            let fix = format!("corvid-admin host set {} --gated, then enrol it", host.name);
            found.push(Finding::failed(
                "it is a plain host: nothing is confined, and its login key is worth a shell",
                &fix,
            ));
            return Ok(());
        }
        let tried = try_ways_in(&connection, host.target.port)
            .await
            .map_err(|error| format!("the connection broke off: {error}"))?;
        found.extend(
            tried.map(|(what, works)| {
                Finding::of(!works, format!("{what} is refused"), format!("{what} is allowed"), "")
            }),
        );
        let link = Link::open(connection, false, drop).await?;
        let (ours, theirs, abi) = (env!("CARGO_PKG_VERSION"), &link.hello.version, link.hello.landlock_abi);
        found.push(Finding::passed("the gate is forced"));
        found.push(Finding::of(
            theirs == ours,
            format!("both ends are release {ours}"),
            format!("the gate is release {theirs}, and the broker {ours}"),
            "",
        ));
        let no_landlock = "boot Linux 5.13 or later, with landlock in lsm=";
        found.push(Finding::of(abi > 0, format!("Landlock ABI {abi}"), "the kernel has no Landlock", no_landlock));
        let (id, ending) = self.call_once(host, &link).await?;
        let problem = ending.message.map(|message| format!("a call does not run: {message}"));
        found.push(Finding::of(problem.is_none(), "a call runs", self.mask(&problem.unwrap_or_default()), ""));
        let (ours, theirs) = (host.role.digest(), link.role_digest.borrow().clone().unwrap_or("unknown".into()));
        found.push(Finding::of(
            ours == theirs,
            format!("both ends have role {}, digest {ours}", host.role.name),
            format!("the server's role is {theirs}, and the applied one {ours}"),
            "",
        ));
        let space = "free some space in the account's home folder, or give the gate --record FOLDER";
        let record = self.read_record(&link).await.map_err(|_| "the gate cannot write or read its record".to_string());
        let entry = record.iter().flat_map(|text| text.lines()).rfind(|entry| entry.contains(&id.to_string()));
        found.push(Finding::of(entry.is_some(), "the gate logs each call", "the gate's record lacks the call", space));
        let knows_signer = entry.map(|entry| entry.contains(DOCTOR_LINE));
        found.extend(knows_signer.map(|knows| {
            Finding::of(
                knows,
                "the gate knows this broker's signer",
                "the gate does not know this broker's signer, so no write can run",
                "",
            )
        }));
        if host.role.uses_sudo() {
            let failure = self.link(host, true).await.err();
            found.push(Finding::of(failure.is_none(), "the root stage starts", failure.unwrap_or_default(), ""));
        }
        Ok(())
    }

    /// A built-in that does nothing. On this very connection, it also shows `reconcile` whose the attempts before it were.
    async fn call_once(&self, host: &Host, link: &Rc<Link>) -> Result<(CallId, Ending), String> {
        let (id, line, class) = (CallId::random(), DOCTOR_LINE.to_string(), Class::Read);
        let record = Record {
            id: Some(id),
            profile: "doctor".into(),
            host: Some(host.name.clone()),
            line: line.clone(),
            class: Some(class),
            decision: Some(audit::Decision::Allow),
            ..Record::default()
        };
        self.record(Record { event: audit::Event::Start, ..record.clone() })?;
        let exchange = link.begin(
            id,
            &ToGate::Call(Call { id, line, class, input: Input::None, timeout_ms: 10_000, signature: None }),
        );
        loop {
            match exchange.next().await {
                Event::Output(..) => {}
                Event::End(ending) => return Ok((id, self.conclude(record, ending))),
                Event::Lost(reason) => return Err(reason),
            }
        }
    }
}

/// Each way in, and whether it works.
async fn try_ways_in(connection: &Connection, port: u16) -> Result<[(&'static str, bool); 6], russh::Error> {
    let holds = |output: Vec<u8>, wanted: &[u8]| output.windows(wanted.len()).any(|window| window == wanted);
    let command = connection.channel_open_session().await?;
    command.exec(true, SUM).await?;
    let command = holds(answer(command, b"").await?, b"corvid-42");
    let shell = connection.channel_open_session().await?;
    shell.request_shell(true).await?;
    let shell = holds(answer(shell, SUM.as_bytes()).await?, b"corvid-42");
    let sftp = connection.channel_open_session().await?;
    sftp.request_subsystem(true, "sftp").await?;
    let sftp = holds(answer(sftp, SFTP_INIT).await?, SFTP_VERSION);
    let mut terminal = connection.channel_open_session().await?;
    terminal.request_pty(true, "dumb", 80, 24, 0, 0, &[]).await?;
    let has_terminal = is_granted(&mut terminal).await;
    terminal.close().await?;
    // It is aimed at sshd itself. Any failure but a prohibition means that sshd tried.
    let local = match connection.channel_open_direct_tcpip("127.0.0.1", port.into(), "127.0.0.1", 0).await {
        Ok(channel) => channel.close().await.map(|()| true)?,
        Err(error) => {
            !matches!(error, russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited))
        }
    };
    let remote = connection.tcpip_forward("127.0.0.1", 0).await.is_ok();
    Ok([
        ("a command for the account's shell", command),
        ("a shell", shell),
        ("SFTP", sftp),
        ("a terminal", has_terminal),
        ("local forwarding", local),
        ("remote forwarding", remote),
    ])
}

async fn is_granted(channel: &mut Channel<Msg>) -> bool {
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => return true,
            Some(ChannelMsg::Failure) | None => return false,
            Some(_) => {}
        }
    }
}

/// What a session prints for this input, as far as it could matter.
async fn answer(mut channel: Channel<Msg>, input: &[u8]) -> Result<Vec<u8>, russh::Error> {
    let mut output = Vec::new();
    if is_granted(&mut channel).await {
        // The gate may have refused and gone by now.
        let _ = channel.data(input).await;
        // An SFTP server that meets the end of its input drops the answer that it has not sent yet.
        if input != SFTP_INIT {
            let _ = channel.eof().await;
        }
        while let Some(message) = channel.wait().await.filter(|_| output.len() < 1 << 20) {
            if let ChannelMsg::Data { data } = message {
                output.extend_from_slice(&data);
                let _ = channel.eof().await;
            }
        }
    }
    let _ = channel.close().await;
    Ok(output)
}
