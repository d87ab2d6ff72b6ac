//! Looking for secrets in an upload, and inside gzip, xz, zip and tar. What cannot be searched to its end is refused.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::GzDecoder;

use super::mask::Masker;

const MAX_DEPTH: usize = 5;
const MAX_UNPACKED: u64 = 1 << 30;
const MAX_MEMBERS: usize = 200_000;
/// A zip is read from its end, so one inside another archive is unpacked into memory first.
const MAX_INNER_ZIP: u64 = 128 << 20;
const XZ_MEMORY_KB: u32 = 128 << 10;
const PIECE: usize = 1 << 20;

struct Scan<'a> {
    masker: &'a Masker,
    unpacked: u64,
    members: usize,
    /// The members being searched, outermost first.
    place: Vec<String>,
}

/// Passes bytes through, and fails at the first secret among them.
struct Searching<'a, R> {
    from: R,
    masker: &'a Masker,
    /// What has not been searched yet, after the end of what has.
    window: Vec<u8>,
}

/// Every member of a gzip file. The library's own reader fails on the zeros with which bsdtar fills its last block.
struct Gunzip<R>(Option<GzDecoder<R>>);

/// Fails with the reason why `bytes` must not be sent.
pub fn scan(masker: &Masker, bytes: &[u8]) -> Result<(), String> {
    let mut scan = Scan { masker, unpacked: 0, members: 0, place: Vec::new() };
    scan.top(bytes).map_err(|error| {
        let inside: String = scan.place.iter().map(|name| format!(", in {name}")).collect();
        match error.kind() {
            io::ErrorKind::PermissionDenied => {
                format!("it holds a saved secret, a private key, a token or a URL with a password{inside}")
            }
            io::ErrorKind::InvalidFilename => {
                format!("it holds a file that is named like a key or credentials{inside}")
            }
            _ => format!("it could not be searched for secrets{inside}: {error}"),
        }
    })
}

impl Scan<'_> {
    fn top(&mut self, bytes: &[u8]) -> io::Result<()> {
        (0..bytes.len())
            .step_by(PIECE)
            .try_for_each(|at| clean(self.masker, &bytes[at..bytes.len().min(at + PIECE + self.masker.reach())]))?;
        // A zip may follow something else, as in a self-extracting one or a jar with a launch script.
        if is_zip(bytes) || zip_entries(bytes).is_some() {
            self.zip(bytes, 0)?;
        }
        if is_zip(bytes) { Ok(()) } else { self.unpack(bytes, &mut &*bytes, 0) }
    }

    /// Searches what `from` unpacks to, if `head`, its start, shows an archive.
    fn unpack(&mut self, head: &[u8], from: &mut dyn Read, depth: usize) -> io::Result<()> {
        if head.starts_with(b"\x1f\x8b\x08") {
            self.stream(&mut Gunzip(Some(GzDecoder::new(BufReader::new(from)))), depth + 1)
        } else if head.starts_with(b"\xfd7zXZ\0") {
            self.stream(&mut lzma_rust2::XzReader::new_mem_limit(from, true, XZ_MEMORY_KB), depth + 1)
        } else if head.get(257..262) == Some(b"ustar") {
            // Raw, so that a header cannot make the library allocate. A long name is then a member of its own.
            tar::Archive::new(from).entries()?.raw(true).try_for_each(|member| {
                let mut member = member?;
                let (kind, mut start) = (member.header().entry_type(), Vec::new());
                let mut name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                if kind.is_gnu_longname() || kind.is_pax_local_extensions() {
                    (&mut member).take(1 << 16).read_to_end(&mut start)?;
                    let text = String::from_utf8_lossy(&start);
                    let of_pax = text.lines().find_map(|line| line.split_once(" path=")).map(|(_, path)| path);
                    name =
                        if kind.is_gnu_longname() { text.trim_end_matches('\0') } else { of_pax.unwrap_or("") }.into();
                }
                self.member(name, &mut start.as_slice().chain(member), depth)
            })
        } else if is_zip(head) {
            let mut bytes = Vec::new();
            if from.take(MAX_INNER_ZIP + 1).read_to_end(&mut bytes)? as u64 > MAX_INNER_ZIP {
                return Err(io::Error::other(format!("a zip inside it is over {MAX_INNER_ZIP} bytes")));
            }
            self.zip(&bytes, depth)
        } else {
            Ok(())
        }
    }

    fn zip(&mut self, bytes: &[u8], depth: usize) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
        if zip_entries(bytes).is_some_and(|count| count != u16::MAX && usize::from(count) != archive.len()) {
            return Err(io::Error::other("two of its members have one name, which hides the first"));
        }
        (0..archive.len()).try_for_each(|index| {
            let mut member = archive.by_index(index)?;
            self.member(String::from_utf8_lossy(member.name_raw()).into(), &mut member, depth)
        })
    }

    fn member(&mut self, name: String, content: &mut dyn Read, depth: usize) -> io::Result<()> {
        self.members += 1;
        if self.members > MAX_MEMBERS {
            return Err(io::Error::other(format!("it has more than {MAX_MEMBERS} members")));
        }
        let secret_name = super::local::names_a_key(&name);
        self.place.push(name);
        if secret_name {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        self.stream(content, depth + 1)?;
        self.place.pop();
        Ok(())
    }

    fn stream(&mut self, from: &mut dyn Read, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("its archives nest more than {MAX_DEPTH} deep")));
        }
        let room = MAX_UNPACKED.saturating_sub(self.unpacked) + 1;
        let mut from = Searching { from: from.take(room), masker: self.masker, window: Vec::new() };
        let mut head = Vec::new();
        (&mut from).take(512).read_to_end(&mut head)?;
        let unpacked = self
            .unpack(&head, &mut head.as_slice().chain(&mut from), depth)
            .and_then(|()| io::copy(&mut from, &mut io::sink()));
        self.unpacked += room - from.from.limit();
        if self.unpacked > MAX_UNPACKED {
            return Err(io::Error::other(format!("it unpacks to more than {MAX_UNPACKED} bytes")));
        }
        unpacked.map(drop)
    }
}

impl<R: Read> Read for Searching<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(buffer)?;
        self.window.extend_from_slice(&buffer[..count]);
        if (count == 0 && !buffer.is_empty()) || self.window.len() > PIECE {
            clean(self.masker, &self.window)?;
            let kept = if count == 0 { 0 } else { self.masker.reach().min(self.window.len()) };
            self.window.drain(..self.window.len() - kept);
        }
        Ok(count)
    }
}

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.0 = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            self.0 = (!rest.fill_buf()?.is_empty()).then(|| GzDecoder::new(rest));
        }
        Ok(0)
    }
}

fn clean(masker: &Masker, bytes: &[u8]) -> io::Result<()> {
    if masker.finds_any(bytes) { Err(io::ErrorKind::PermissionDenied.into()) } else { Ok(()) }
}

/// The count in a zip's end record, if the bytes end with one.
fn zip_entries(bytes: &[u8]) -> Option<u16> {
    let tail = &bytes[bytes.len().saturating_sub(22 + 0xffff)..];
    let number = |record: &[u8], at: usize| u16::from_le_bytes([record[at], record[at + 1]]);
    let is_end = |(at, record): &(usize, &[u8])| {
        record.starts_with(b"PK\x05\x06") && at + 22 + usize::from(number(record, 20)) == tail.len()
    };
    tail.windows(22).enumerate().rfind(is_end).map(|(_, record)| number(record, 10))
}

fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}
