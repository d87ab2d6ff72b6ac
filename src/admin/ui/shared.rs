//! What every request shares: sessions with the broker, and the counts of the audit log.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

use super::problem::Problem;
use super::tally::Tally;
use crate::admin::audit::unreadable;
use crate::admin::broker::{Broker, Proof};
use crate::admin::error::Error;
use crate::core::wire::operator::Request;
use crate::local::home::Home;

/// Sessions that are kept open between requests.
const IDLE_SESSIONS: usize = 8;

pub struct Shared {
    pub home: Home,
    proof: Proof,
    idle: Mutex<Vec<Broker>>,
    tally: Mutex<Tally>,
}

impl Shared {
    pub fn new(home: &Home, broker: Broker, proof: Proof) -> Shared {
        Shared {
            home: home.clone(),
            proof,
            idle: Mutex::new(vec![broker]),
            tally: Mutex::new(Tally::new(&home.state)),
        }
    }

    pub fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, Problem> {
        let mut broker = self.take_session().map_err(Problem::unavailable)?;
        let answer = broker.ask(&request);
        self.keep_session(broker);
        Ok(answer?)
    }

    fn take_session(&self) -> Result<Broker, Error> {
        while let Some(broker) = lock(&self.idle).pop() {
            if broker.is_open() {
                return Ok(broker);
            }
        }
        Broker::again(&self.home, &self.proof)
    }

    fn keep_session(&self, broker: Broker) {
        let mut idle = lock(&self.idle);
        if idle.len() < IDLE_SESSIONS {
            idle.push(broker);
        }
    }

    /// The counts, up to the log's present end.
    pub fn tally(&self) -> Result<MutexGuard<'_, Tally>, Problem> {
        let mut tally = lock(&self.tally);
        let caught_up = tally.catch_up().map_err(unreadable(&self.home));
        caught_up.map_err(Problem::unavailable)?;
        Ok(tally)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
