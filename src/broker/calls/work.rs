//! One line, for one host or for many.

use super::admission::Admitted;
use super::clearance::Breadth;
use super::fleet::Fleet;
use super::resolve::Resolved;

pub enum Work {
    One(Resolved),
    Fleet(Fleet),
}

impl Work {
    pub(super) fn calls(&self) -> Vec<&Admitted> {
        match self {
            Work::One(Resolved(call)) => vec![call],
            Work::Fleet(fleet) => fleet.admitted().collect(),
        }
    }

    pub(super) fn breadth(&self) -> Breadth {
        match self {
            Work::One(_) => Breadth::OneHost,
            Work::Fleet(_) => Breadth::Fleet,
        }
    }
}
