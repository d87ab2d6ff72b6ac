//! A frame is a four-byte big-endian length, then that many bytes of postcard.

use std::io::{self, BufRead, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The longest frame that a gate, or an agent's program, may send or be sent.
pub const MAX_FRAME: usize = 256 * 1024;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::new();
    encode_onto(&mut frame, message);
    frame
}

pub fn encode_onto(frames: &mut Vec<u8>, message: &impl Serialize) {
    let start = frames.len();
    frames.extend([0; 4]);
    postcard::to_io(message, &mut *frames).expect("every message has a postcard form");

    let length = u32::try_from(frames.len() - start - 4).unwrap_or(u32::MAX);
    frames[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// Bytes left over are an error, so nothing can travel unseen behind a message.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "the other end sent a malformed message",
        )),
    }
}

/// The length is checked before anything is allocated for it.
fn body_for(header: [u8; 4], limit: usize) -> io::Result<Vec<u8>> {
    let length = u32::from_be_bytes(header) as usize;
    if length > limit {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("a message of {length} bytes is over the limit of {limit}"),
        ));
    }
    Ok(vec![0; length])
}

pub fn write(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message))
}

/// The next message, or none if the stream ends cleanly before it.
pub fn read<T: DeserializeOwned>(from: &mut impl BufRead, limit: usize) -> io::Result<Option<T>> {
    if from.fill_buf()?.is_empty() {
        return Ok(None);
    }

    let mut header = [0; 4];
    from.read_exact(&mut header)?;
    let mut body = body_for(header, limit)?;
    from.read_exact(&mut body)?;
    decode(&body).map(Some)
}

/// As [`read`], where the end of the stream is an error. It must not be cancelled and then called
/// again.
#[cfg(feature = "client")]
pub async fn read_async<T: DeserializeOwned>(
    from: &mut (impl tokio::io::AsyncRead + Unpin),
    limit: usize,
) -> io::Result<T> {
    use tokio::io::AsyncReadExt;

    let mut header = [0; 4];
    from.read_exact(&mut header).await?;
    let mut body = body_for(header, limit)?;
    from.read_exact(&mut body).await?;
    decode(&body)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::core::wire::CallId;
    use crate::core::wire::link::{FromGate, ToGate};

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let error = read::<ToGate>(&mut &[0xff; 4][..], MAX_FRAME).unwrap_err();
        assert!(
            error.to_string().contains("over the limit of 262144"),
            "{error}"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_frame_reads_back_and_no_part_of_it_does(
            data in any::<Vec<u8>>(),
            cut in any::<prop::sample::Index>(),
        ) {
            let message = ToGate::Input(CallId::random(), data.into());
            let frame = encode(&message);
            prop_assert_eq!(read(&mut &frame[..], MAX_FRAME).unwrap(), Some(message));
            let part = &frame[..1 + cut.index(frame.len() - 1)];
            prop_assert!(read::<ToGate>(&mut &part[..], MAX_FRAME).is_err());
        }

        #[test]
        fn whatever_decodes_is_a_message_that_reads_back(
            body in prop::collection::vec(0u8..8, 0..40)
        ) {
            if let Ok(message) = decode::<FromGate>(&body) {
                prop_assert_eq!(decode::<FromGate>(&encode(&message)[4..]).unwrap(), message);
            }
        }
    }
}
