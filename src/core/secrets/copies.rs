//! The names that editors, package managers, compressors and people give to a copy of a file.

#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "7z",
    "back",
    "backup",
    "bak",
    "bck",
    "bk",
    "bkp",
    "br",
    "bz2",
    "copy",
    "disabled",
    "dist",
    "dpkg",
    "gz",
    "lz4",
    "lzma",
    "new",
    "off",
    "old",
    "orig",
    "original",
    "prev",
    "previous",
    "rej",
    "rpmnew",
    "rpmorig",
    "rpmsave",
    "sav",
    "save",
    "saved",
    "temp",
    "tmp",
    "ucf",
    "xz",
    "z",
    "zip",
    "zst",
];

/// `name`, and then each name that it may be a copy of: `a.conf.1.gz`, `a.conf.1`, `a.conf`. It is
/// in lower case.
pub fn with_originals(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| {
        original(name).filter(|original| !original.is_empty())
    })
}

fn original(name: &str) -> Option<&str> {
    if let Some(inside) = name.strip_prefix('#') {
        return inside.strip_suffix('#');
    }

    let (stem, ending) = name.rsplit_once(['.', '-', '_', '~', '@', ' '])?;
    // A counter, a date or a time may stand alone, or after a word.
    let word = ending.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
    (word.is_empty() || ENDINGS.contains(&word) || ENDINGS.contains(&ending)).then_some(stem)
}
