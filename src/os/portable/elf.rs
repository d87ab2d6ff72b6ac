//! What the header of a 64-bit, little-endian program says that it needs.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

const MAGIC: [u8; 6] = *b"\x7fELF\x02\x01";
const PT_INTERP: u32 = 3;

pub struct Elf {
    /// As `uname -m` names it. None for one that the gate is not built for.
    pub machine: Option<&'static str>,
    /// The dynamic loader. None for a static program.
    pub loader: Option<String>,
}

/// None if the file is no such program.
pub fn read(file: &File) -> Option<Elf> {
    if field(file, 0)? != MAGIC {
        return None;
    }
    let machine = match u16::from_le_bytes(field(file, 18)?) {
        62 => Some("x86_64"),
        183 => Some("aarch64"),
        _ => None,
    };

    let table = u64::from_le_bytes(field(file, 32)?);
    let entry_size = u16::from_le_bytes(field(file, 54)?);
    let entries = u16::from_le_bytes(field(file, 56)?);
    for index in 0..entries {
        let entry = table.checked_add(u64::from(index) * u64::from(entry_size))?;
        if u32::from_le_bytes(field(file, entry)?) == PT_INTERP {
            let offset = u64::from_le_bytes(field(file, entry + 8)?);
            let loader = Some(string_at(file, offset)?);
            return Some(Elf { machine, loader });
        }
    }
    Some(Elf {
        machine,
        loader: None,
    })
}

fn string_at(file: &File, offset: u64) -> Option<String> {
    let mut bytes = [0; 512];
    file.read_at(&mut bytes, offset).ok()?;

    let string = CStr::from_bytes_until_nul(&bytes).ok()?;
    Some(string.to_str().ok()?.into())
}

fn field<const N: usize>(file: &File, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}
