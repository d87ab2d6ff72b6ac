//! Fetching the record that a gate keeps of its calls.

use std::rc::Rc;

use tokio::time::timeout;

use crate::broker::config::Host;
use crate::broker::transport::{Event, Link};
use crate::broker::vault::{Applied, Signer};
use crate::core::wire::CallId;
use crate::core::wire::link::ToGate;
use crate::core::wire::operator::Failure;
use crate::core::wire::session::MAX_MESSAGE;
use crate::core::wire::statement::Purpose;

/// A gate is not trusted to stop sending.
const MAX_RECORD: usize = MAX_MESSAGE / 3;

/// The text is masked.
pub async fn read_record(
    signer: &Signer,
    applied: &Applied,
    host: &Host,
    link: &Rc<Link>,
) -> Result<String, Failure> {
    let patience = applied.policy().connect_timeout;
    let id = CallId::random();
    let signature = signer.sign(Purpose::Record, host, &link.hello.challenge, id);
    let exchange = link.begin(id, &ToGate::Record(id, signature));

    let mut text = Vec::new();
    while text.len() < MAX_RECORD {
        match timeout(patience, exchange.next()).await? {
            Event::Output(_, bytes) => text.extend(bytes),
            Event::End(ending) => {
                if let Some(reason) = ending.message {
                    return Err(reason.into());
                }
                return Ok(applied.mask(&String::from_utf8_lossy(&text)));
            }
            Event::Lost(reason) => return Err(reason.into()),
        }
    }
    Err("the gate sent more than its record can hold".into())
}
