//! Recording an operator's request, and passing it to the code that performs it.

use serde::Serialize;
use serde_json::Value;

use super::describe::describe;
use super::powers::Operator;
use super::profiles::NewProfile;
use super::{apply, credentials, decisions, examine, gate_record, hosts, profiles, roles, secrets};
use crate::core::wire::operator::{Done, Failure, Grant, Request, Status};

/// A change is recorded before it is made. Only what stops calls goes ahead without a record, so
/// that a full disk cannot keep the operator from stopping an agent.
pub async fn answer(
    operator: &'static Operator,
    request: Request,
    uid: u32,
) -> Result<Value, Failure> {
    let Some(action) = describe(&request) else {
        return perform(operator, request, uid).await;
    };

    let recorded = operator.recorder.action(uid, &action, None);
    if !only_stops_calls(&request) {
        recorded?;
    }

    let reply = perform(operator, request, uid).await;
    if let Err(failure) = &reply {
        let _ = operator
            .recorder
            .action(uid, &action, Some(&failure.to_string()));
    }
    reply
}

fn only_stops_calls(request: &Request) -> bool {
    matches!(
        request,
        Request::Halt { halted: true }
            | Request::Stop
            | Request::Deny { .. }
            | Request::GrantRevoke { .. }
    )
}

async fn perform(
    operator: &'static Operator,
    request: Request,
    uid: u32,
) -> Result<Value, Failure> {
    let Operator {
        applied,
        editor,
        decider,
        desk,
        rotations,
        ..
    } = operator;
    let Operator {
        links,
        signer,
        recorder,
        ..
    } = *operator;

    match request {
        Request::Status => json(status(operator)),
        Request::Stop => json(stop(operator)),
        Request::Halt { halted: true } => json(editor.halt()?),
        Request::Halt { halted: false } => json(editor.resume()?),
        Request::Apply { digest } => json(apply::apply(editor, digest)?),
        Request::Signer => json(signer.public_key().to_openssh()?),
        Request::AuditHead => json((recorder.public_key(), recorder.head())),

        Request::HostList => json(hosts::views(editor, links)),
        Request::HostAdd {
            name,
            settings,
            confirmed_role,
        } => json(hosts::add(editor, &name, settings, confirmed_role)?),
        Request::HostSet {
            name,
            settings,
            confirmed_role,
        } => json(hosts::set(editor, &name, settings, confirmed_role)?),
        Request::HostRemove { name } => json(hosts::remove(editor, &name)?),
        Request::HostTest { name } => json(hosts::test(links, applied, &name).await?),
        Request::HostExamine { name } => {
            json(examine::examine(links, signer, applied, operator.recorder, &name).await?)
        }
        Request::Probe {
            address,
            port,
            jump,
        } => json(hosts::probe(links, &address, port, jump.as_deref()).await?),
        Request::NextKey { name } => json(rotations.make_key(editor, &name)?),
        Request::UseNextKey { name } => json(rotations.use_key(editor, links, &name).await?),
        Request::GateRecord { host } => {
            json(gate_record::fetch(links, signer, applied, &host).await?)
        }

        Request::RoleList => json(roles::views(editor)),
        Request::RoleSet { name, text } => json(roles::set(editor, &name, text)?),

        Request::ProposalList => json(desk.views()),
        Request::ProposalAccept {
            id,
            digest,
            host_key,
        } => json(decisions::accept(operator, id, &digest, host_key)?),
        Request::ProposalReject { id, reason } => json(desk.reject(id, reason)?),

        Request::AgentList => json(profiles::views(&applied.policy())),
        Request::AgentAdd {
            name,
            user,
            hosts,
            token,
            only_reads,
        } => {
            let profile = NewProfile {
                name,
                user,
                hosts,
                has_token: token,
                only_reads,
            };
            json(profiles::add(editor, &profile)?)
        }
        Request::AgentRemove { name } => json(profiles::remove(editor, &name)?),
        Request::AgentEnable {
            name,
            enabled: true,
        } => json(profiles::enable(editor, &name)?),
        Request::AgentEnable {
            name,
            enabled: false,
        } => json(profiles::disable(editor, &name)?),

        Request::CredentialList => json(credentials::list(editor)),
        Request::CredentialAdd { name, credential } => {
            json(credentials::add(editor, &name, credential)?)
        }
        Request::CredentialRemove { name } => json(credentials::remove(editor, &name)?),

        Request::SecretList => json(secrets::list(editor)),
        Request::SecretAdd { name, value } => json(secrets::add(editor, &name, &value)?),
        Request::SecretRemove { name } => json(secrets::remove(editor, &name)?),
        Request::Passphrase { kdf, master } => {
            let done = editor.change_passphrase(kdf, &master)?;
            rotations.forget_all();
            json(done)
        }

        Request::Pending { changed_since } => json(decider.pending(changed_since).await),
        Request::Approve { id, grant_seconds } => {
            json(decisions::approve(operator, id, uid, grant_seconds)?)
        }
        Request::Deny { id, reason } => {
            decider.deny(id, reason)?;
            json(Vec::<Grant>::new())
        }

        Request::GrantList => json(editor.granter.list()),
        Request::GrantAdd {
            host,
            template,
            profile,
            seconds,
        } => json([decisions::grant(
            operator, &host, &template, profile, seconds,
        )?]),
        Request::GrantRevoke { id } => {
            editor.granter.revoke(id)?;
            json(Done::saying(format!("revoked grant {id}")))
        }
    }
}

fn status(operator: &Operator) -> Status {
    Status {
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").into(),
        halted: operator.applied.is_halted(),
        running: operator.jobs.count_live(|job| !job.is_waiting()),
        waiting: operator.jobs.count_live(|job| job.is_waiting()),
        unapplied_edits: apply::has_unapplied_edits(operator.home, &operator.applied),
        proposals: operator.desk.count_open(),
    }
}

fn stop(operator: &Operator) -> Done {
    operator.stopping.notify_one();
    Done::saying("the broker has stopped")
}

fn json(reply: impl Serialize) -> Result<Value, Failure> {
    Ok(serde_json::to_value(reply)?)
}
