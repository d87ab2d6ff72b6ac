//! Going through what gzip, xz, zip and tar hold, for the upload scan and for the gate. Nothing is
//! written anywhere.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};

use flate2::bufread::GzDecoder;

const MAX_DEPTH: usize = 5;
const MAX_UNPACKED: u64 = 1 << 30;
const MAX_MEMBERS: usize = 200_000;
/// A zip is read from its end, so one inside another archive is unpacked into memory first.
const MAX_INNER_ZIP: u64 = 128 << 20;
const XZ_MEMORY_KB: u32 = 128 << 10;

/// `members` is where in the archive the search is, outermost first. Either method ends the search
/// with an error.
pub trait Inspector {
    fn name(&mut self, members: &[String]) -> io::Result<()>;
    /// What is not itself an archive. A compressed file's content is in no member.
    fn content(&mut self, members: &[String], content: &mut dyn Read) -> io::Result<()>;
}

/// Why a search ended early, and in which members, outermost first.
pub struct Stopped {
    pub members: Vec<String>,
    pub error: io::Error,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Gzip,
    Xz,
    Tar,
    Zip,
    /// bzip2, zstd, 7z and rar.
    Unreadable,
}

struct Search<'a> {
    inspector: &'a mut dyn Inspector,
    unpacked: u64,
    count: usize,
    members: Vec<String>,
}

/// Every member of a gzip file. The library's own reader fails on the zeros with which bsdtar fills
/// its last block.
struct Gunzip<R>(Option<GzDecoder<R>>);

impl Packing {
    /// `head` is the first 512 bytes or more.
    pub fn of(head: &[u8]) -> Option<Packing> {
        Some(match head {
            [0x1f, 0x8b, 8, ..] => Packing::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Packing::Xz,
            [b'P', b'K', 3, 4, ..] => Packing::Zip,
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [b'7', b'z', 0xbc, 0xaf, ..]
            | [b'R', b'a', b'r', b'!', 0x1a, ..] => Packing::Unreadable,
            _ if head.get(257..262) == Some(b"ustar") => Packing::Tar,
            _ => return None,
        })
    }
}

/// Whether [`search`] would find anything in `bytes`. It looks at the start and the end alone.
pub fn can_unpack(bytes: &[u8]) -> bool {
    match Packing::of(bytes) {
        Some(Packing::Gzip | Packing::Xz | Packing::Tar | Packing::Zip) => true,
        Some(Packing::Unreadable) | None => {
            !matches!(zip_entries(&mut Cursor::new(bytes)), Ok(None))
        }
    }
}

/// Shows `inspector` all that `source` unpacks to. A source that is no archive shows it nothing.
pub fn search(inspector: &mut dyn Inspector, source: impl Read + Seek) -> Result<(), Stopped> {
    let mut search = Search {
        inspector,
        unpacked: 0,
        count: 0,
        members: Vec::new(),
    };
    search.top(source).map_err(|error| Stopped {
        members: search.members,
        error,
    })
}

impl Search<'_> {
    fn top(&mut self, mut source: impl Read + Seek) -> io::Result<()> {
        let packing = Packing::of(&head_of(&mut source)?);

        // A zip may follow something else, as in a self-extracting one or a jar with a launch
        // script.
        if packing == Some(Packing::Zip) || zip_entries(&mut source)?.is_some() {
            self.zip(&mut source, 0)?;
        }

        source.rewind()?;
        match packing {
            Some(packing @ (Packing::Gzip | Packing::Xz | Packing::Tar)) => {
                self.unpack(packing, &mut source, 0)
            }
            _ => Ok(()),
        }
    }

    fn unpack(&mut self, packing: Packing, from: &mut dyn Read, depth: usize) -> io::Result<()> {
        match packing {
            Packing::Gzip => self.stream(
                &mut Gunzip(Some(GzDecoder::new(BufReader::new(from)))),
                depth + 1,
            ),
            Packing::Xz => {
                let mut from = BufReader::new(from);
                self.stream(
                    &mut lzma_rust2::XzReader::new_mem_limit(&mut from, true, XZ_MEMORY_KB),
                    depth + 1,
                )
            }
            Packing::Tar => {
                self.tar(from, depth)?;
                self.leaf(from)
            }
            Packing::Zip => {
                let mut bytes = Vec::new();
                if from.take(MAX_INNER_ZIP + 1).read_to_end(&mut bytes)? as u64 > MAX_INNER_ZIP {
                    return Err(io::Error::other(format!(
                        "a zip inside it is over {MAX_INNER_ZIP} bytes"
                    )));
                }
                self.zip(Cursor::new(bytes), depth)
            }
            Packing::Unreadable => self.leaf(from),
        }
    }

    fn tar(&mut self, from: &mut dyn Read, depth: usize) -> io::Result<()> {
        let mut long_name = None;

        // Raw, so that a header cannot make the library allocate. A long name is then a member of
        // its own.
        for member in tar::Archive::new(from).entries()?.raw(true) {
            let mut member = member?;
            let kind = member.header().entry_type();
            let own_name = String::from_utf8_lossy(&member.path_bytes()).into_owned();

            if !kind.is_gnu_longname() && !kind.is_pax_local_extensions() {
                self.member(long_name.take().unwrap_or(own_name), &mut member, depth)?;
                continue;
            }

            let mut start = Vec::new();
            (&mut member).take(1 << 16).read_to_end(&mut start)?;
            let text = String::from_utf8_lossy(&start);
            long_name = if kind.is_gnu_longname() {
                Some(text.trim_end_matches('\0').into())
            } else {
                text.lines()
                    .find_map(|line| line.split_once(" path="))
                    .map(|(_, path)| path.into())
            };
            self.leaf(&mut start.as_slice().chain(member))?;
        }
        Ok(())
    }

    fn zip(&mut self, mut source: impl Read + Seek, depth: usize) -> io::Result<()> {
        let listed = zip_entries(&mut source)?;
        let mut archive = zip::ZipArchive::new(source)?;
        if listed.is_some_and(|count| count != u16::MAX && usize::from(count) != archive.len()) {
            return Err(io::Error::other(
                "two of its members have one name, which hides the first",
            ));
        }

        for index in 0..archive.len() {
            let mut member = archive.by_index(index)?;
            self.member(
                String::from_utf8_lossy(member.name_raw()).into(),
                &mut member,
                depth,
            )?;
        }
        Ok(())
    }

    fn member(&mut self, name: String, content: &mut dyn Read, depth: usize) -> io::Result<()> {
        self.count += 1;
        if self.count > MAX_MEMBERS {
            return Err(io::Error::other(format!(
                "it has more than {MAX_MEMBERS} members"
            )));
        }

        self.members.push(name);
        self.inspector.name(&self.members)?;
        self.stream(content, depth + 1)?;
        self.members.pop();
        Ok(())
    }

    fn stream(&mut self, from: &mut dyn Read, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "its archives nest more than {MAX_DEPTH} deep"
            )));
        }
        let room = MAX_UNPACKED.saturating_sub(self.unpacked) + 1;
        let mut from = from.take(room);

        let head = head_of(&mut from)?;
        let mut whole = head.as_slice().chain(&mut from);
        let result = match Packing::of(&head) {
            Some(packing) => self.unpack(packing, &mut whole, depth),
            None => self.leaf(&mut whole),
        };

        self.unpacked += room - from.limit();
        if self.unpacked > MAX_UNPACKED {
            return Err(io::Error::other(format!(
                "it unpacks to more than {MAX_UNPACKED} bytes"
            )));
        }
        result
    }

    fn leaf(&mut self, content: &mut dyn Read) -> io::Result<()> {
        self.inspector.content(&self.members, content)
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
            while let zeros @ 1.. = rest
                .fill_buf()?
                .iter()
                .take_while(|&&byte| byte == 0)
                .count()
            {
                rest.consume(zeros);
            }
            self.0 = if rest.fill_buf()?.is_empty() {
                None
            } else {
                Some(GzDecoder::new(rest))
            };
        }
        Ok(0)
    }
}

fn head_of(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    from.take(512).read_to_end(&mut head)?;
    Ok(head)
}

/// The count in a zip's end record, if the source ends with one.
fn zip_entries(source: &mut (impl Read + Seek)) -> io::Result<Option<u16>> {
    let length = source.seek(SeekFrom::End(0))?;
    source.seek(SeekFrom::Start(length.saturating_sub(22 + 0xffff)))?;
    let mut tail = Vec::new();
    source.take(22 + 0xffff).read_to_end(&mut tail)?;

    let number = |at: usize| Some(u16::from_le_bytes(*tail.get(at..)?.first_chunk()?));
    let mut records = memchr::memmem::rfind_iter(&tail, b"PK\x05\x06");
    let last = records.find(|&at| {
        number(at + 20).is_some_and(|comment| at + 22 + usize::from(comment) == tail.len())
    });
    Ok(last.and_then(|at| number(at + 10)))
}
