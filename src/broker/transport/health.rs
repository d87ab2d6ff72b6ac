//! When each host last answered, and how fast.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::broker::config::Host;
use crate::core::wire::agent::HostInfo;

#[derive(Default)]
pub struct Health {
    reached: RefCell<HashMap<String, SystemTime>>,
    latency: RefCell<HashMap<String, Duration>>,
}

impl Health {
    pub fn note_reached(&self, host: &Host) {
        self.reached
            .borrow_mut()
            .insert(host.name.clone(), SystemTime::now());
    }

    pub fn note_latency(&self, name: String, time: Duration) {
        self.latency.borrow_mut().insert(name, time);
    }

    pub fn latency_ms(&self, host: &Host) -> Option<f64> {
        let time = *self.latency.borrow().get(&host.name)?;
        Some(time.as_micros() as f64 / 1000.0)
    }

    /// What an agent that has the host may know of it.
    pub fn info(&self, host: &Host) -> HostInfo {
        let reached = self.reached.borrow().get(&host.name).copied();
        HostInfo {
            name: host.name.clone(),
            label: host.label.clone(),
            address: host.target.address.clone(),
            port: host.target.port,
            user: host.target.user.clone(),
            role: host.role.name.clone(),
            safety: host.safety.to_string(),
            tags: host.tags.clone(),
            plain: host.plain,
            last_reached: reached.map(|time| humantime::format_rfc3339_seconds(time).to_string()),
        }
    }
}
