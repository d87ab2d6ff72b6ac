//! The `rate` of profiles and hosts.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use super::admission::Admitted;
use crate::broker::config::Rate;
use crate::core::line::Refusal;

/// When each profile and host last had calls counted, oldest first.
#[derive(Default)]
pub(super) struct Rates(RefCell<HashMap<String, VecDeque<Instant>>>);

impl Rates {
    /// Counts a call, unless it would pass a limit.
    pub fn count(&self, call: &Admitted) -> Result<(), Refusal> {
        self.check(call)?;
        for (name, _) in limits(call) {
            self.0
                .borrow_mut()
                .entry(name)
                .or_default()
                .push_back(Instant::now());
        }
        Ok(())
    }

    /// Fails if one more call would pass the profile's or the host's limit.
    pub fn check(&self, call: &Admitted) -> Result<(), Refusal> {
        let mut all = self.0.borrow_mut();
        let now = Instant::now();

        for (name, Rate { count, window }) in limits(call) {
            let times = all.entry(name.clone()).or_default();
            times.drain(..times.partition_point(|&time| now - time >= window));
            if times.len() < count {
                continue;
            }

            let blocking = times[times.len() - count];
            let wait = (blocking + window - now).as_secs() + 1;
            let window = humantime::format_duration(window);
            let reason = format!("the rate limit of {name} is {count} calls in {window}");
            return Err(Refusal::new(&call.host().name, reason).hint(format!("retry in {wait} s")));
        }
        Ok(())
    }
}

fn limits(call: &Admitted) -> Vec<(String, Rate)> {
    let mut limits = Vec::new();
    if let Some(rate) = call.profile().rate {
        limits.push((format!("profile {}", call.profile().name), rate));
    }
    if let Some(rate) = call.host().rate {
        limits.push((format!("host {}", call.host().name), rate));
    }
    limits
}
