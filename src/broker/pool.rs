//! The open links, one for each host and one for its root stage, reopened when they have closed.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::config::Host;
use super::connect::{self, Connection, Failed, penalised};
use super::link::Link;
use super::plain;
use super::store::Route;
use super::vault::Secret;

/// sshd charges five seconds for a failed login and blocks at fifteen. Two at once, then one in six seconds, stay under.
const FREE_FAILURES: u32 = 2;
const FAILURE_SPACING: Duration = Duration::from_secs(6);
/// sshd starts to drop connections when ten have yet to log in, and it counts each for a moment after it has.
const LOGINS_AT_ONCE: usize = 4;
/// A root process is not kept waiting for work.
const ROOT_IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pool {
    slots: RefCell<HashMap<(String, bool), Rc<Slot>>>,
    /// Turns to log in, by address and port.
    turns: RefCell<HashMap<(String, u16), Rc<Semaphore>>>,
    reached: RefCell<HashMap<String, SystemTime>>,
    latency: RefCell<HashMap<String, Duration>>,
}

struct Slot {
    route: Route,
    /// The connection that other hosts are reached through, if this is a jump host.
    tunnel: Mutex<Option<Rc<Connection>>>,
    link: RefCell<Option<Rc<Link>>>,
    used: Cell<Instant>,
    /// Held while connecting, so that many calls make one connection.
    attempts: Mutex<Attempts>,
}

#[derive(Default)]
struct Attempts {
    last_failure: Option<(Instant, String)>,
    penalties: u32,
}

impl Broker {
    pub(super) async fn link(&'static self, host: &Host, root: bool) -> Result<Rc<Link>, String> {
        let slot = self.slot(host, root && !host.plain)?;
        let asked = Instant::now();
        slot.used.set(asked);
        let mut attempts = slot.attempts.lock().await;
        if let Some(link) = slot.open_link() {
            return Ok(link);
        }
        match &attempts.last_failure {
            Some((when, message)) if *when > asked => return Err(message.clone()),
            Some((when, _)) if attempts.penalties >= FREE_FAILURES => sleep_until(*when + FAILURE_SPACING).await,
            _ => {}
        }
        let opening = async {
            let connection = self.log_in(host).await?;
            let name = host.name.clone();
            let link = match host.plain {
                true => plain::open(self, host, connection).await,
                false => Link::open(connection, root, move |time| self.pool.note_latency(name, time)).await,
            };
            link.map_err(|message| Failed { message, penalised: false })
        };
        match self.within_connect_timeout(opening).await {
            Ok(link) => {
                *attempts = Attempts::default();
                Ok(slot.link.borrow_mut().insert(link).clone())
            }
            Err(Failed { message, penalised }) => {
                let message = format!("{}: {message}", host.name);
                attempts.last_failure = Some((Instant::now(), message.clone()));
                attempts.penalties += u32::from(penalised);
                Err(message)
            }
        }
    }

    pub(super) async fn log_in(&self, host: &Host) -> Result<Connection, Failed> {
        self.log_in_with(host, None).await
    }

    /// `other` stands in for the host's own credential.
    pub(super) async fn log_in_with(&self, host: &Host, other: Option<&Secret>) -> Result<Connection, Failed> {
        let via = self.tunnel(host.jump.as_deref()).await?;
        let place = (host.target.address.clone(), host.target.port);
        let turns =
            self.pool.turns.borrow_mut().entry(place).or_insert_with(|| Semaphore::new(LOGINS_AT_ONCE).into()).clone();
        let _turn = turns.acquire().await;
        let credential = self.store.borrow().open_login(host, other).map_err(penalised)?;
        let connection = connect::log_in(host, via.as_deref(), credential).await?;
        self.pool.note_reached(host);
        Ok(connection)
    }

    /// The one connection to a jump host that all the hosts behind it share.
    pub(super) async fn tunnel(&self, jump: Option<&str>) -> Result<Option<Rc<Connection>>, Failed> {
        let Some(name) = jump else { return Ok(None) };
        let host = self.policy().host(name).map_err(penalised)?.clone();
        let slot = self.slot(&host, false).map_err(penalised)?;
        let mut tunnel = slot.tunnel.lock().await;
        if tunnel.as_ref().is_none_or(|connection| connection.is_closed()) {
            let said =
                |failed: Failed| Failed { message: format!("jump host {}: {}", host.name, failed.message), ..failed };
            *tunnel = Some(Box::pin(self.log_in(&host)).await.map_err(said)?.into());
        }
        Ok(tunnel.clone())
    }

    fn slot(&self, host: &Host, root: bool) -> Result<Rc<Slot>, String> {
        let store = self.store.borrow();
        store.login(host)?;
        let mut slots = self.pool.slots.borrow_mut();
        Ok(match slots.entry((host.name.to_lowercase(), root)) {
            Entry::Occupied(slot) => slot.get().clone(),
            Entry::Vacant(place) => {
                let (route, used) = (store.route(&host.name)?, Instant::now().into());
                place
                    .insert(
                        Slot { route, used, tunnel: None.into(), link: None.into(), attempts: Mutex::default() }.into(),
                    )
                    .clone()
            }
        })
    }

    pub(super) async fn within_connect_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Failed>>,
    ) -> Result<T, Failed> {
        let limit = self.policy().connect_timeout;
        let message = format!("no answer within the connect_timeout of {}", humantime::format_duration(limit));
        timeout(limit, work).await.unwrap_or(Err(Failed { message, penalised: false }))
    }
}

impl Pool {
    pub fn open_link(&self, host: &Host) -> Option<Rc<Link>> {
        self.slots.borrow().get(&(host.name.to_lowercase(), false))?.open_link()
    }

    /// Forgets links for which `is_current` is false. Each closes when its last call has ended.
    pub fn retain(&self, is_current: impl Fn(&Route) -> bool) {
        self.slots.borrow_mut().retain(|_, slot| is_current(&slot.route));
    }

    /// Makes the next call open a new link, because this one has gone quiet.
    pub fn discard(&self, link: &Rc<Link>) {
        for slot in self.slots.borrow().values() {
            slot.link.borrow_mut().take_if(|held| Rc::ptr_eq(held, link));
        }
    }

    pub fn close_idle_root_links(&self) {
        self.slots.borrow_mut().retain(|(_, root), slot| !root || slot.used.get().elapsed() < ROOT_IDLE);
    }

    pub fn note_reached(&self, host: &Host) {
        self.reached.borrow_mut().insert(host.name.clone(), SystemTime::now());
    }

    pub fn note_latency(&self, name: String, time: Duration) {
        self.latency.borrow_mut().insert(name, time);
    }

    pub fn latency_ms(&self, host: &Host) -> Option<f64> {
        self.latency.borrow().get(&host.name).map(|time| time.as_micros() as f64 / 1000.0)
    }

    pub fn last_reached(&self, host: &Host) -> Option<String> {
        self.reached.borrow().get(&host.name).map(|&time| humantime::format_rfc3339_seconds(time).to_string())
    }
}

impl Slot {
    fn open_link(&self) -> Option<Rc<Link>> {
        self.link.borrow().clone().filter(|link| link.is_open())
    }
}
