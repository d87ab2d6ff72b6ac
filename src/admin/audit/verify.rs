//! `audit verify`: finding an edit, a removal, a reordering or a cut tail.

use ed25519_dalek::VerifyingKey;

use super::records::unreadable;
use crate::admin::error::Error;
use crate::core::wire::audit::{Event, FORMAT, Glance, Head, hash, is_signed};
use crate::local::audit_log::Forwards;
use crate::local::home::Home;

/// The lines so far, each of which holds the hash of the one before.
struct Chain<'a> {
    key: VerifyingKey,
    /// The first record that should be there.
    from: u64,
    head: &'a Head,
    has_reached_head: bool,
    last: Option<Head>,
    last_line: Vec<u8>,
}

/// `key` and `head` are the broker's word for who signs the log, and how far it has reached.
/// Neither can come from the files, which whoever changed the log could have changed too.
pub fn verify(home: &Home, key: [u8; 32], head: &Head, from: u64) -> Result<String, Error> {
    let mut chain = Chain {
        key: VerifyingKey::from_bytes(&key)?,
        from,
        head,
        has_reached_head: head.seq < from,
        last: None,
        last_line: Vec::new(),
    };

    let mut log = Forwards::from_start(&home.state);
    while let Some(line) = log.next_line().map_err(unreadable(home))? {
        if let Err(problem) = chain.add(line.bytes) {
            return Err(broken(format!("{}: {problem}", line.path.display())));
        }
    }

    let count = chain.finish().map_err(broken)?;
    Ok(format!(
        "the audit log verifies: {count} records, chained and signed"
    ))
}

fn broken(problem: String) -> Error {
    Error::Message(format!("the audit log does not verify: {problem}"))
}

impl Chain<'_> {
    fn add(&mut self, line: &[u8]) -> Result<(), String> {
        let expected = self.next_seq();
        let Ok(record) = serde_json::from_slice::<Glance>(line) else {
            return Err(format!("record {expected} is damaged"));
        };
        if record.v > FORMAT {
            return Err(format!(
                "record {expected} has format {}: use a newer corvid-ssh",
                record.v
            ));
        }

        if self.last.is_none() && record.seq < self.from {
            return Ok(());
        }
        self.check_follows(&record)?;

        let this = Head {
            seq: record.seq,
            hash: hash(line),
        };
        if this == *self.head {
            self.has_reached_head = true;
        }
        self.last = Some(this);
        line.clone_into(&mut self.last_line);
        Ok(())
    }

    fn check_follows(&self, record: &Glance) -> Result<(), String> {
        let seq = record.seq;
        let expected = self.next_seq();
        if seq != expected {
            return Err(format!(
                "record {seq} stands where {expected} should: records were removed or reordered"
            ));
        }

        if let Some(last) = &self.last
            && last.hash != record.prev
        {
            let edited = if self.is_last_signed() { seq } else { last.seq };
            return Err(format!("record {edited} was edited or replaced"));
        }

        if record.event == Event::Alarm {
            return Err(format!(
                "record {seq} says that the end of the log was unaccounted for; to check what \
                 follows, use --from {}",
                seq + 1
            ));
        }
        Ok(())
    }

    /// How many records hold. The last one's signature vouches for the whole chain, and the
    /// broker's head for its length.
    fn finish(&self) -> Result<u64, String> {
        if let Some(last) = &self.last
            && !self.is_last_signed()
        {
            return Err(format!(
                "record {} was edited, or the chain before it was rebuilt: its signature does not \
                 hold",
                last.seq
            ));
        }

        if !self.has_reached_head {
            let last_seq = self.last.as_ref().map_or(0, |last| last.seq);
            return Err(format!(
                "it ends at record {last_seq}, and the broker wrote {}: the tail was cut",
                self.head.seq
            ));
        }
        Ok(self.next_seq() - self.from)
    }

    fn next_seq(&self) -> u64 {
        match &self.last {
            Some(last) => last.seq + 1,
            None => self.from,
        }
    }

    fn is_last_signed(&self) -> bool {
        is_signed(&String::from_utf8_lossy(&self.last_line), &self.key)
    }
}
