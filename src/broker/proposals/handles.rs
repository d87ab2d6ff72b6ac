//! Opening the proposals, as two handles of which neither leads to the other.

use std::rc::Rc;

use super::desk::Desk;
use super::inbox::Inbox;
use super::review::Reviewer;
use super::store::Store;
use crate::broker::approvals::Asker;
use crate::broker::audit::Recorder;
use crate::broker::vault::Applied;
use crate::local::home::Home;

pub fn open(
    home: &'static Home,
    applied: Applied,
    recorder: &'static Recorder,
    asker: Asker,
) -> Result<(Inbox, Desk), String> {
    let store = Rc::new(Store::open(home.state.join("proposals.json"))?);
    let reviewer = Reviewer::new(home, applied.clone());

    let inbox = Inbox::new(
        store.clone(),
        reviewer.clone(),
        applied,
        recorder,
        asker.clone(),
    );
    let desk = Desk::new(store, reviewer, asker);
    Ok((inbox, desk))
}
