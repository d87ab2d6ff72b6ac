//! The clock that files are stamped by.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::time::{ClockId, clock_gettime};

/// The time that a file made now would be stamped with, which lags the ordinary clock by up to a
/// tick.
pub fn file_clock() -> SystemTime {
    match clock_gettime(ClockId::CLOCK_REALTIME_COARSE) {
        Ok(now) => UNIX_EPOCH + Duration::from(now),
        Err(_) => SystemTime::now(),
    }
}
