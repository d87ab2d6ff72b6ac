//! SFTP's framing.

use std::io::{self, Read, Write};

use bytes::Bytes;
use russh_sftp::protocol::Packet;

/// As in OpenSSH.
pub const MAX_PACKET: usize = 256 * 1024;

/// The next packet, or none if the stream ends cleanly before it.
pub fn read(from: &mut impl Read) -> io::Result<Option<Packet>> {
    let mut header = [0; 4];
    if from.read(&mut header[..1])? == 0 {
        return Ok(None);
    }
    from.read_exact(&mut header[1..])?;

    let length = u32::from_be_bytes(header) as usize;
    if length > MAX_PACKET {
        return Err(io::Error::other(format!(
            "a packet of {length} bytes is over the limit of {MAX_PACKET}"
        )));
    }

    let mut body = vec![0; length];
    from.read_exact(&mut body)?;
    let packet = Packet::try_from(&mut Bytes::from(body)).map_err(io::Error::other)?;
    Ok(Some(packet))
}

pub fn write(to: &mut impl Write, packet: Packet) -> io::Result<()> {
    let bytes = Bytes::try_from(packet).map_err(io::Error::other)?;
    to.write_all(&bytes)?;
    to.flush()
}
