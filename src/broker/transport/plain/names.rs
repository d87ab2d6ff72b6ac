//! File names that are not UTF-8, on a plain host.
//!
//! The SFTP library takes every name for text, and would damage such a one. So between it and the
//! server each byte that is not UTF-8 is exchanged for a character of a private range, and back.

use std::borrow::Cow;
use std::io;

use bytes::{Buf, BufMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Plus a byte from 0x80 up, it stands for that byte.
const BASE: u32 = 0x10_ff00;
/// Twice what OpenSSH sends or takes.
const MAX_PACKET: usize = 512 << 10;

/// The requests that start with a path: open, lstat, setstat, opendir, remove, realpath and stat.
const WITH_A_PATH: [u8; 7] = [3, 7, 9, 11, 13, 16, 17];
const RENAME: u8 = 18;
/// The reply that holds names.
const NAME: u8 = 104;

/// No line may hold one, or it could spell a name in a way that `deny` does not know.
pub fn stands_for_a_byte(c: char) -> bool {
    u32::from(c) >= BASE + 0x80
}

pub fn to_text(name: &[u8]) -> String {
    let stand_in = |&byte: &u8| char::from_u32(BASE + u32::from(byte));

    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            if stands_for_a_byte(c) {
                text.extend(c.to_string().as_bytes().iter().filter_map(stand_in));
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().iter().filter_map(stand_in));
    }
    text
}

pub fn to_bytes(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for c in text.chars() {
        if stands_for_a_byte(c) {
            bytes.push((u32::from(c) - BASE) as u8);
        } else {
            bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    bytes
}

/// What a built-in printed, with each name in it as the server spells it.
pub fn restored(printed: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(printed) {
        Ok(text) if text.contains(stands_for_a_byte) => to_bytes(text).into(),
        _ => printed.into(),
    }
}

/// Carries packets one way, until either end closes.
pub async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    exchange: fn(&[u8]) -> Option<Vec<u8>>,
) -> io::Result<()> {
    loop {
        let length = from.read_u32().await? as usize;
        if length > MAX_PACKET {
            return Err(io::ErrorKind::InvalidData.into());
        }

        let mut packet = vec![0; 4 + length];
        from.read_exact(&mut packet[4..]).await?;
        if let Some(changed) = exchange(&packet[4..]) {
            packet.splice(4.., changed);
        }

        let length = packet.len() as u32 - 4;
        packet[..4].copy_from_slice(&length.to_be_bytes());
        to.write_all(&packet).await?;
    }
}

/// None if the request passes as it is.
pub fn in_request(packet: &[u8]) -> Option<Vec<u8>> {
    let (head, mut rest) = packet.split_at_checked(5)?;
    let paths = match head[0] {
        RENAME => 2,
        kind if WITH_A_PATH.contains(&kind) => 1,
        _ => return None,
    };

    let mut changed = head.to_vec();
    for _ in 0..paths {
        put_string(
            &mut changed,
            &to_bytes(str::from_utf8(take_string(&mut rest)?).ok()?),
        );
    }
    changed.extend(rest);
    Some(changed)
}

/// None if the reply passes as it is.
pub fn in_reply(packet: &[u8]) -> Option<Vec<u8>> {
    let (head, mut rest) = packet.split_at_checked(9)?;
    if head[0] != NAME {
        return None;
    }

    let mut changed = head.to_vec();
    while !rest.is_empty() {
        put_string(&mut changed, to_text(take_string(&mut rest)?).as_bytes());

        let after_name = rest;
        take_string(&mut rest)?;
        skip_attributes(&mut rest)?;
        changed.extend(&after_name[..after_name.len() - rest.len()]);
    }
    Some(changed)
}

/// Flags say which are present: a size, an owner and group, a mode, two times, and named
/// extensions.
fn skip_attributes(rest: &mut &[u8]) -> Option<()> {
    let flags = rest.try_get_u32().ok()?;
    for (flag, size) in [(1, 8), (2, 8), (4, 4), (8, 8)] {
        if flags & flag != 0 {
            *rest = rest.get(size..)?;
        }
    }
    if flags & 0x8000_0000 != 0 {
        for _ in 0..rest.try_get_u32().ok()? {
            take_string(rest)?;
            take_string(rest)?;
        }
    }
    Some(())
}

fn take_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32().ok()?;
    rest.split_off(..length as usize)
}

fn put_string(packet: &mut Vec<u8>, string: &[u8]) {
    packet.put_u32(string.len() as u32);
    packet.extend(string);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_name_comes_back_as_its_own_bytes(start in any::<Vec<u8>>(), end in "[aé\u{10ffe9}]{0,3}") {
            let name = [start, end.into()].concat();
            prop_assert_eq!(to_bytes(&to_text(&name)), name);
        }

        #[test]
        fn a_reply_of_ascii_names_is_unchanged_or_left_alone(body in prop::collection::vec(0u8..3, 0..40)) {
            let packet = [&[NAME][..], &body].concat();
            prop_assert!(in_reply(&packet).is_none_or(|changed| changed == packet));
        }
    }
}
