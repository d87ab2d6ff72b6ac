//! What the pipeline is handed: a line that the policy allows, and what is to be done with it.

use std::rc::Rc;

use super::approvals::Likeness;
use super::config::{Host, Profile};
use super::grants::Wanted;
use super::input::Stdin;
use super::resolve;
use crate::core::policy::file::Part;
use crate::core::policy::resolve::Resolution;
use crate::core::policy::{Class, Permit};
use crate::core::wire::{CallId, Ending};

/// A call that the policy allows, before its input is known.
pub struct Admitted {
    pub profile: Rc<Profile>,
    pub host: Rc<Host>,
    pub permit: Permit,
    /// It needs the operator, unless a grant made from an earlier call covers it.
    pub asks: bool,
    /// Where its paths lead, once the server has said.
    pub resolution: Option<Resolution>,
}

impl Admitted {
    pub fn paths(&self) -> Option<[u8; 32]> {
        self.resolution.as_ref().map(Resolution::digest)
    }

    pub fn paths_in_words(&self) -> Vec<String> {
        self.resolution
            .iter()
            .flat_map(|resolution| resolve::describe(&self.permit, resolution))
            .collect()
    }
}

/// What the operator is asked about, beside the line.
pub struct Question {
    pub wanted: Vec<Wanted>,
    pub paths: Vec<String>,
    /// None if no later call may join it.
    pub likeness: Option<Likeness>,
}

/// Why a part of a larger call is not asked about.
#[derive(Clone)]
pub enum PartOf {
    /// The whole was approved, as this says.
    Approved(String),
    /// It fetches what the operator will be shown of this call, and its result stays in the broker.
    Preview(CallId),
}

/// What is to be done with an admitted line.
#[derive(Default)]
pub struct Order {
    pub line: String,
    pub stdin: Stdin,
    pub filter: Filter,
    /// What the operator is shown beside the line, in place of the start of its input.
    pub details: Option<Vec<String>>,
    /// Its caller may leave, and fetch the result later.
    pub may_leave: bool,
    pub part_of: Option<PartOf>,
    /// It was worked out from content that the caller may not learn unasked, so nothing about it shows before approval.
    pub is_blind: bool,
    /// How it ends once it is approved, in place of running.
    pub deferred: Option<Ending>,
}

impl Order {
    /// Whether its result is kept for its caller to fetch later.
    pub fn is_held(&self, asks: bool, class: Class) -> bool {
        self.may_leave || asks || class > Class::Read
    }
}

/// What becomes of a secret in the output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Filter {
    #[default]
    Masked,
    /// Masked, and this first part is only there for the masker to see.
    MaskedAfter(Part),
    /// A secret that is sure to be one ends the call.
    Exact,
    /// Standard output is a protocol, and passes as it is.
    Raw,
    /// Only for output that stays inside the broker.
    None,
}
