//! Showing the results of `--each`.

use std::io;

use crate::core::line::visible;
use crate::core::wire::agent::HostResult;
use crate::core::wire::frame;

/// Takes the broker's output, which for a fleet is a series of framed results.
#[derive(Default)]
pub struct Results {
    partial: Vec<u8>,
}

impl Results {
    /// The results that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<Vec<HostResult>> {
        self.partial.extend_from_slice(bytes);
        let mut results = Vec::new();
        while let Some((length, rest)) = self.partial.split_first_chunk::<4>()
            && let Some(body) = rest.get(..u32::from_be_bytes(*length) as usize)
        {
            results.push(frame::decode(body)?);
            self.partial.drain(..4 + body.len());
        }
        Ok(results)
    }
}

/// For people: hosts that gave the same result share one block, and the largest group comes first.
pub fn grouped(mut results: Vec<HostResult>) -> Vec<u8> {
    results.sort_by(|a, b| a.host.cmp(&b.host));
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for HostResult {
        host,
        ending,
        streams,
        ..
    } in &results
    {
        let state = format!("{}, exit {}", ending.outcome, ending.exit_code());
        groups
            .entry((state, streams, ending.report("corvid-ssh")))
            .or_default()
            .push(visible(host));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by(|(_, a), (_, b)| b.len().cmp(&a.len()).then(a.cmp(b)));
    let mut text = Vec::new();
    for ((state, streams, report), hosts) in groups {
        text.extend(format!("== {} ({state})\n", hosts.join(", ")).bytes());
        for part in [&streams[0][..], &streams[1], report.as_bytes()]
            .into_iter()
            .filter(|part| !part.is_empty())
        {
            text.extend(
                part.iter()
                    .chain((!part.ends_with(b"\n")).then_some(&b'\n')),
            );
        }
    }
    text
}
