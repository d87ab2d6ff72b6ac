//! A name that may be a secret's, where it stands. The files beside this one each read a part of
//! what surrounds it.

use std::ops::Range;

use crate::core::secrets::Syntax;
use crate::core::secrets::names::Weight;

/// A name in its text.
#[derive(Clone)]
pub(super) struct Site<'a> {
    pub text: &'a [u8],
    pub syntax: Syntax,
    pub name: Range<usize>,
    pub weight: Weight,
}

impl Site<'_> {
    pub(super) fn name(&self) -> &[u8] {
        &self.text[self.name.clone()]
    }

    pub(super) fn name_holds(&self, word: &str) -> bool {
        self.name()
            .windows(word.len())
            .any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    }
}
