//! `audit verify`: finding an edit, a removal, a reordering or a cut tail.

use ed25519_dalek::VerifyingKey;

use super::audit::Lines;
use super::broker::Broker;
use super::terminal::say;
use crate::core::wire::audit::{self, Event, FORMAT, Glance, Head};
use crate::core::wire::operator::{Failure, Request};
use crate::local::home::Home;

pub fn run(home: &Home, from: u64) -> Result<(), Failure> {
    let (key, head) = Broker::reach(home)?.ask(&Request::AuditHead)?;
    say(check(home, key, head, from)?)
}

/// `key` and `head` are the broker's word for who signs the log, and how far it has reached.
pub fn check(home: &Home, key: [u8; 32], head: Head, from: u64) -> Result<String, Failure> {
    let key = VerifyingKey::from_bytes(&key)?;
    let broken =
        |problem: String| Failure::from(format!("the audit log does not verify: {problem}"));
    let (mut last, mut last_line, mut reached_head) = (None::<Head>, Vec::new(), head.seq < from);
    Lines::default().read(home, |path, line| {
        let expected = last.as_ref().map_or(from, |last| last.seq + 1);
        let at = |problem: String| broken(format!("{}: {problem}", path.display()));
        let link: Glance = serde_json::from_slice(line).map_err(|_| at(format!("record {expected} is damaged")))?;
        match (link.seq, &last) {
            _ if link.v > FORMAT => return Err(at(format!("record {expected} has format {}: use a newer corvid-ssh", link.v))),
            (seq, None) if seq < from => return Ok(()),
            (seq, _) if seq != expected => return Err(at(format!("record {seq} stands where {expected} should: records were removed or reordered"))),
            (seq, Some(last)) if last.hash != link.prev => {
                let edited = if audit::is_signed(&String::from_utf8_lossy(&last_line), &key) { seq } else { last.seq };
                return Err(at(format!("record {edited} was edited or replaced")));
            }
            (seq, _) if link.event == Event::Alarm => {
                return Err(at(format!("record {seq} says that the end of the log was unaccounted for; to check what follows, use --from {}", seq + 1)));
            }
            _ => {}
        }
        let this = Head { seq: link.seq, hash: audit::hash(line) };
        reached_head |= this == head;
        last = Some(this);
        line.clone_into(&mut last_line);
        Ok(())
    })?;
    let count = last.as_ref().map_or(0, |last| last.seq + 1 - from);
    match last.map(|last| last.seq) {
        Some(seq) if !audit::is_signed(&String::from_utf8_lossy(&last_line), &key) => {
            Err(broken(format!(
                "record {seq} was edited, or the chain before it was rebuilt: its signature does not hold"
            )))
        }
        seq if !reached_head => Err(broken(format!(
            "it ends at record {}, and the broker wrote {}: the tail was cut",
            seq.unwrap_or(0),
            head.seq
        ))),
        _ => Ok(format!(
            "the audit log verifies: {count} records, chained and signed"
        )),
    }
}
