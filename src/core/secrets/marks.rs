//! Finding the short texts that set a rule off.

use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};

/// The library's vector search is several times faster for a few marks of four bytes or more than
/// for any other set.
const GROUP: usize = 32;

pub struct Marks<R> {
    groups: Vec<(AhoCorasick, Vec<R>)>,
}

impl<R: Copy> Marks<R> {
    pub fn new(table: &[(&str, R)]) -> Marks<R> {
        let (mut long, short): (Vec<_>, Vec<_>) =
            table.iter().copied().partition(|(mark, _)| mark.len() >= 4);
        long.sort_by_key(|(mark, _)| *mark);

        let mut groups = Vec::new();
        for group in long.chunks(GROUP).chain(short.chunks(GROUP)) {
            let (marks, rules): (Vec<&str>, Vec<R>) = group.iter().copied().unzip();
            groups.push((searcher(marks), rules));
        }
        Marks { groups }
    }

    /// `visit` is given each mark's rule and place, and says where to go on from.
    pub fn visit(&self, text: &[u8], mut visit: impl FnMut(R, Range<usize>) -> usize) {
        for (searcher, rules) in &self.groups {
            let mut next = 0;
            while let Some(mark) = searcher.find(Input::new(text).range(next..)) {
                next = visit(rules[mark.pattern()], mark.range()).max(mark.end());
            }
        }
    }
}

pub fn searcher<T: AsRef<[u8]>>(marks: impl IntoIterator<Item = T>) -> AhoCorasick {
    let mut builder = AhoCorasick::builder();
    builder
        .match_kind(MatchKind::LeftmostLongest)
        .build(marks)
        .expect("a few short marks are within its limits")
}
