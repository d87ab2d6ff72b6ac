//! An operator's request as the audit log shows it.

use crate::core::wire::audit::hash;
use crate::core::wire::operator::Request;

/// It holds no secret. None if the request only looks.
pub fn describe(request: &Request) -> Option<String> {
    let action = match request {
        Request::Status
        | Request::Apply { digest: None }
        | Request::HostList
        | Request::RoleList
        | Request::ProposalList
        | Request::AgentList
        | Request::CredentialList
        | Request::NextKey { .. }
        | Request::Signer
        | Request::SecretList
        | Request::Pending { .. }
        | Request::GrantList
        | Request::AuditHead => return None,

        Request::Stop => "stop".into(),
        Request::Halt { halted: true } => "halt".into(),
        Request::Halt { halted: false } => "resume".into(),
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
        Request::UseNextKey { name } => format!("host rotate {name}"),
        Request::Probe { address, port, .. } => format!("probe {address} port {port}"),
        Request::GateRecord { host } => format!("audit reconcile {host}"),

        Request::RoleSet {
            name,
            text: Some(text),
        } => format!("role set {name} {}", hash(text.as_bytes())),
        Request::RoleSet { name, text: None } => format!("role remove {name}"),
        Request::ProposalAccept { id, .. } => format!("proposal accept {id}"),
        Request::ProposalReject { id, .. } => format!("proposal reject {id}"),

        Request::AgentAdd {
            name, user, hosts, ..
        } => format!("agent add {name} for {user}: {}", hosts.join(" ")),
        Request::AgentRemove { name } => format!("agent remove {name}"),
        Request::AgentEnable {
            name,
            enabled: true,
        } => format!("agent enable {name}"),
        Request::AgentEnable {
            name,
            enabled: false,
        } => format!("agent disable {name}"),

        Request::CredentialAdd { name, .. } => format!("credential add {name}"),
        Request::CredentialRemove { name } => format!("credential remove {name}"),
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
    };
    Some(action)
}
