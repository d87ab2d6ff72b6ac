//! What a connection from an agent may use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::broker::audit::Recorder;
use crate::broker::calls::Calls;
use crate::broker::calls::stand_ins::Shown;
use crate::broker::proposals::Inbox;
use crate::broker::transport::Health;
use crate::broker::vault::Applied;

const STRANGER_RECORDS: usize = 20;
const STRANGER_WINDOW: Duration = Duration::from_secs(3600);

pub struct Services {
    pub applied: Applied,
    pub calls: &'static Calls,
    pub recorder: &'static Recorder,
    pub health: &'static Health,
    pub inbox: Inbox,
    pub shown: &'static Shown,
    pub strangers: Strangers,
}

/// When each account without a profile last had a refusal recorded. Any account can connect, and
/// must not be able to fill the disk.
#[derive(Default)]
pub struct Strangers(RefCell<HashMap<u32, Vec<Instant>>>);

impl Strangers {
    /// Counts a refusal, if there is still room to record one.
    pub(super) fn has_room_for(&self, uid: u32) -> bool {
        let mut all = self.0.borrow_mut();
        let times = all.entry(uid).or_default();
        times.retain(|time| time.elapsed() < STRANGER_WINDOW);
        if times.len() >= STRANGER_RECORDS {
            return false;
        }

        times.push(Instant::now());
        true
    }
}
