//! Running one line of `doctor`'s own on a host.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::timeout;

use crate::broker::audit::Recorder;
use crate::broker::config::Host;
use crate::broker::transport::{Event, Exchange, Link};
use crate::broker::vault::{Applied, Signer};
use crate::core::policy::Class;
use crate::core::wire::audit::{self, Decision, Record};
use crate::core::wire::link::{Call, Input, ToGate};
use crate::core::wire::statement::Purpose;
use crate::core::wire::{CallId, Ending, Outcome};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The most of a call's output that is looked at.
const MAX_OUTPUT: usize = 64 << 10;

/// The host that is examined, and what it takes to call it.
pub struct Doctor<'a> {
    pub host: &'a Host,
    pub signer: &'a Signer,
    pub applied: &'a Applied,
    pub recorder: &'a Recorder,
}

/// How one of `doctor`'s calls ended.
pub struct Answer {
    pub id: CallId,
    pub ending: Ending,
    /// Both streams, masked.
    pub output: String,
}

impl Doctor<'_> {
    /// The operator asked for the line, so nobody is asked again. It is recorded like any other,
    /// and the error is that it could not be.
    pub async fn call(&self, link: &Rc<Link>, line: &str, class: Class) -> Result<Answer, String> {
        let id = CallId::random();
        let record = Record {
            id: Some(id),
            profile: "doctor".into(),
            host: Some(self.host.name.clone()),
            line: self.applied.mask(line),
            class: Some(class),
            decision: Some(Decision::Allow),
            ..Record::default()
        };
        self.recorder.append(Record {
            event: audit::Event::Start,
            ..record.clone()
        })?;

        let mut call = Call::new(id, line, class, Input::None, CALL_TIMEOUT);
        if class > Class::Read {
            let purpose = Purpose::to_run(&call);
            call.signature = self
                .signer
                .sign(purpose, self.host, &link.hello.challenge, id);
        }
        let exchange = Exchange::Gate(link.begin(id, &ToGate::Call(call)));

        let mut output = Vec::new();
        let ending = match timeout(2 * CALL_TIMEOUT, receive(&exchange, &mut output)).await {
            Ok(ending) => ending,
            Err(_) => Ending::new(Outcome::Unknown, "the server stopped answering"),
        };

        let ending = self.recorder.conclude(record, ending);
        let output = self.applied.mask(&String::from_utf8_lossy(&output));
        Ok(Answer { id, ending, output })
    }

    /// The fix for most of what fails.
    pub fn enrol_command(&self) -> String {
        format!(
            "corvid-admin enrol {} --via ADMIN@{}",
            self.host.name, self.host.target.address
        )
    }
}

async fn receive(exchange: &Exchange, output: &mut Vec<u8>) -> Ending {
    loop {
        match exchange.next().await {
            Event::Output(_, bytes) if output.len() < MAX_OUTPUT => output.extend(bytes),
            Event::Output(..) => {}
            Event::End(ending) => return ending,
            Event::Lost(reason) => return Ending::new(Outcome::Unknown, reason),
        }
    }
}
