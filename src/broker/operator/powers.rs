//! All that an operator's requests can reach.

use tokio::sync::Notify;

use super::editor::Editor;
use super::rotate::Rotations;
use crate::broker::approvals::Decider;
use crate::broker::audit::Recorder;
use crate::broker::calls::job::Jobs;
use crate::broker::proposals::Desk;
use crate::broker::transport::Links;
use crate::broker::vault::{Applied, Signer};
use crate::local::home::Home;

/// The code that serves agents is never given this.
pub struct Operator {
    pub home: &'static Home,
    pub applied: Applied,
    pub editor: Editor,
    pub decider: Decider,
    pub desk: Desk,
    pub links: &'static Links,
    pub jobs: &'static Jobs,
    pub recorder: &'static Recorder,
    pub signer: &'static Signer,
    pub stopping: &'static Notify,
    pub rotations: Rotations,
}
