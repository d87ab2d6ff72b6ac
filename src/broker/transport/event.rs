//! What comes back from a call, and how long it is waited for.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::core::wire::{Ending, Stream};

/// How long past the deadline, or past a cancel, a server may take to report.
pub const GRACE: Duration = Duration::from_secs(4);

/// The longest that a channel in use carries nothing, since sshd's `ChannelTimeout` would close it.
/// sshd counts in whole seconds.
pub(super) const MAX_QUIET: Duration = Duration::from_millis(800);

pub enum Event {
    Output(Stream, Vec<u8>),
    End(Ending),
    /// The connection closed first, for this reason.
    Lost(String),
}

/// Waits for `deadline`. If this process was stopped past it, as on a laptop that sleeps, what the
/// server sent meanwhile is still on its way through the connection, and gets time to arrive.
pub async fn wait_awake(deadline: Instant) {
    sleep_until(deadline).await;
    if deadline.elapsed() > Duration::from_secs(1) {
        sleep(GRACE).await;
    }
}
