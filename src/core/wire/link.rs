//! The link: many calls at once between a broker and a gate, over one SSH channel.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::signature::Signature;
use super::{CallId, Ending, Stream};
use crate::core::policy::Class;

pub const VERSION: u32 = 2;

/// The SSH command that opens a link, followed by ` VERSION` and, for the root stage, ` root`.
/// It is a syntax error in every shell, so a server without the gate runs nothing.
pub const OPEN: &str = ") corvid-link";

/// The gate's first bytes, followed by its version and a newline. Whatever a login script printed
/// comes before.
pub const GREETING: &str = "\0corvid-gate link ";

/// Bytes that either side may send for a call before the other grants more.
pub const WINDOW: u64 = 2 << 20;

/// The most standard input that a `write` or `admin` command can be given.
pub const MAX_SPOOLED: u64 = 64 << 20;

/// How long a gate keeps a write's outcome. That is a week more than the longest timeout.
pub const OUTCOMES_KEPT: Duration = Duration::from_secs(38 * 86_400);

/// The most calls that one link runs at once. It is several profiles' worth, so that one cannot
/// fill it.
pub const MAX_CALLS: usize = 2048;

/// What this release's gate can do, beyond running a line.
pub const CAPABILITIES: &[&str] = &["resolve"];

/// A later release adds a variant at the end, with a capability, and sends it only to a gate that
/// lists that.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ToGate {
    Call(Call),
    Input(CallId, ByteBuf),
    InputEnd(CallId),
    Credit(CallId, u64),
    Cancel(CallId),
    /// Asks how a write ended. If it has not started, it now never will.
    Query(CallId, Option<Signature>),
    /// Asks for the gate's record, which comes back as this id's output. Unsigned, it comes without
    /// the lines.
    Record(CallId, Option<Signature>),
    /// Asks where the call's paths lead, which comes back as its output. Nothing runs.
    Resolve(Call),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromGate {
    Hello(Hello),
    Output(CallId, Stream, ByteBuf),
    Credit(CallId, u64),
    End(CallId, Ending),
    /// The digest of the role that the gate judges by, sent before a call's end whenever it has
    /// changed.
    Role(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// Fresh for each link, so that a signature is good on this one only.
    pub challenge: [u8; 32],
    pub version: String,
    pub landlock_abi: u8,
    /// A broker ignores the names that it does not know.
    pub capabilities: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub line: String,
    /// The class that the broker found, and asked approval for.
    pub class: Class,
    pub input: Input,
    /// The digest of the resolution that the operator was shown, which must still hold.
    pub paths: Option<[u8; 32]>,
    /// What is left of the broker's deadline. The gate applies its own limit too.
    pub timeout_ms: u64,
    pub signature: Option<Signature>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Input {
    None,
    /// It arrives while the line runs.
    Streamed,
    /// It was complete before approval, and must arrive unchanged.
    Hashed {
        length: u64,
        sha256: [u8; 32],
    },
}

impl Call {
    /// Unsigned, and bound to no paths.
    pub fn new(id: CallId, line: &str, class: Class, input: Input, timeout: Duration) -> Call {
        let timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        Call {
            id,
            line: line.into(),
            class,
            input,
            paths: None,
            timeout_ms,
            signature: None,
        }
    }
}

impl Hello {
    pub fn new(challenge: [u8; 32], version: &str, landlock_abi: u8) -> Hello {
        let capabilities = CAPABILITIES.iter().map(|name| name.to_string()).collect();
        Hello {
            challenge,
            version: version.into(),
            landlock_abi,
            capabilities,
        }
    }
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;

    use super::*;
    use crate::core::wire::statement::{Addressee, Purpose, Statement};
    use crate::core::wire::{Failure, frame};

    /// A gate and a broker of different releases must agree on these for as long as the version
    /// stands.
    #[test]
    fn the_bytes_of_link_version_two_are_pinned() {
        let id: CallId = "0123456789abcdef".parse().unwrap();
        let to = Addressee {
            server: "S".into(),
            account: "A".into(),
        };
        let signature = Some(Signature {
            to: to.clone(),
            bytes: vec![9].into(),
        });
        let input = Input::Hashed {
            length: 1,
            sha256: [2; 32],
        };
        let mut call = Call::new(id, "L", Class::Write, input, Duration::from_millis(5));
        call.paths = Some([3; 32]);
        call.signature = signature.clone();
        let statement = |purpose| {
            Statement {
                purpose,
                to: &to,
                challenge: &[4; 32],
                id,
            }
            .bytes()
        };
        let ending = Ending {
            notices: vec!["N".into()],
            ..Ending::failed(Failure::NotFound)
        };

        let messages = [
            frame::encode(&ToGate::Call(call.clone())),
            frame::encode(&ToGate::Input(id, vec![1].into())),
            frame::encode(&ToGate::InputEnd(id)),
            frame::encode(&ToGate::Credit(id, 300)),
            frame::encode(&ToGate::Cancel(id)),
            frame::encode(&ToGate::Query(id, signature)),
            frame::encode(&ToGate::Record(id, None)),
            frame::encode(&ToGate::Resolve(Call::new(
                id,
                "L",
                Class::Admin,
                Input::None,
                Duration::ZERO,
            ))),
            frame::encode(&FromGate::Hello(Hello {
                capabilities: vec!["C".into()],
                ..Hello::new([4; 32], "V", 6)
            })),
            frame::encode(&FromGate::Output(id, Stream::Stderr, vec![1].into())),
            frame::encode(&FromGate::Credit(id, 300)),
            frame::encode(&FromGate::End(id, ending)),
            frame::encode(&FromGate::Role("R".into())),
            statement(Purpose::to_run(&call)),
            statement(Purpose::to_resolve(&call)),
            statement(Purpose::Query),
            statement(Purpose::Record),
        ];

        let found: String = messages
            .iter()
            .map(|bytes| HEXLOWER.encode(bytes) + "\n")
            .collect();
        assert!(
            VERSION == 2 && found == include_str!("link-2.hex"),
            "the bytes are now:\n{found}"
        );
    }
}
