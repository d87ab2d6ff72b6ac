//! Spacing logins, so that sshd's `PerSourcePenalties` never blocks this machine's address.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::connect::Failed;
use crate::broker::config::Host;

/// sshd charges an address this much for a failed login, lets that run down in real time, and
/// blocks it at 15 seconds.
const PENALTY: Duration = Duration::from_secs(5);
/// If this many fail on top of [`MAX_DEBT`], that is still under the 15. It is far under sshd's
/// MaxStartups too.
const LOGINS_AT_ONCE: usize = 2;
const MAX_DEBT: Duration = Duration::from_millis(4800);

#[derive(Default)]
pub(super) struct Turns(RefCell<HashMap<Daemon, Rc<Ledger>>>);

/// One sshd, as it is reached from one address.
#[derive(PartialEq, Eq, Hash)]
struct Daemon {
    jump: Option<String>,
    address: String,
    port: u16,
}

struct Ledger {
    turns: Semaphore,
    /// When its penalties will have run down.
    forgiven_at: Cell<Instant>,
}

impl Turns {
    /// Every login goes through here, whichever host or command it is for.
    pub async fn take<T>(
        &self,
        host: &Host,
        attempt: impl Future<Output = Result<T, Failed>>,
    ) -> Result<T, Failed> {
        let ledger = self.ledger_of(host);
        let _turn = ledger.turns.acquire().await;
        while ledger.forgiven_at.get() > Instant::now() + MAX_DEBT {
            sleep_until(ledger.forgiven_at.get() - MAX_DEBT).await;
        }

        let result = attempt.await;
        if result.as_ref().is_err_and(Failed::is_penalised) {
            ledger
                .forgiven_at
                .set(ledger.forgiven_at.get().max(Instant::now()) + PENALTY);
        }
        result
    }

    fn ledger_of(&self, host: &Host) -> Rc<Ledger> {
        let daemon = Daemon {
            jump: host.jump.clone(),
            address: host.target.address.clone(),
            port: host.target.port,
        };
        let new = || {
            Rc::new(Ledger {
                turns: Semaphore::new(LOGINS_AT_ONCE),
                forgiven_at: Instant::now().into(),
            })
        };
        self.0
            .borrow_mut()
            .entry(daemon)
            .or_insert_with(new)
            .clone()
    }
}
