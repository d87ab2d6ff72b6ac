//! What is to be done with an admitted line.

use super::input::Stdin;
use crate::broker::approvals::Approval;
use crate::broker::mask::Masking;
use crate::core::wire::{CallId, Ending};

#[derive(Default)]
pub struct Order {
    pub stdin: Stdin,
    pub masking: Masking,
    /// What the operator is shown beside the line, in place of the start of its input.
    pub details: Option<Vec<String>>,
    /// Its caller may leave, and fetch the result later.
    pub may_leave: bool,
    /// It spares the call an approval, so only `Calls` can set it.
    pub(super) part_of: Option<PartOf>,
    /// It was worked out from content that the caller may not learn unasked, so nothing about it
    /// shows before approval.
    pub is_blind: bool,
    /// How it ends once it is approved, in place of running.
    pub deferred: Option<Ending>,
}

/// Why a part of a larger call is not asked about.
#[derive(Clone)]
pub(super) enum PartOf {
    /// It is one host's share of this `--each`, which was approved whole.
    Fleet(CallId, Approval),
    /// It fetches what the operator will be shown of this call, and its result stays in the broker.
    Preview(CallId),
}
