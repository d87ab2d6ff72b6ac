//! The open links, one for each host and one for its root stage, reopened when they have closed.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::config::{Host, Target};
use super::connect::{self, Connection, Failed};
use super::link::Link;
use super::plain;
use super::store::Route;
use super::vault::Secret;

/// sshd charges an address this much for a failed login, lets that run down in real time, and blocks it at 15 seconds.
const PENALTY: Duration = Duration::from_secs(5);
/// If this many fail on top of [`MAX_DEBT`], that is still under the 15. It is far under sshd's MaxStartups too.
const LOGINS_AT_ONCE: usize = 2;
const MAX_DEBT: Duration = Duration::from_millis(4800);
/// A root process is not kept waiting for work.
const ROOT_IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pool {
    slots: RefCell<HashMap<(String, bool), Rc<Slot>>>,
    /// By jump host, address and port, since that is what one sshd counts by.
    servers: RefCell<HashMap<Place, Rc<Server>>>,
    /// By pinned key.
    put_turns: RefCell<HashMap<String, Rc<Mutex<()>>>>,
    reached: RefCell<HashMap<String, SystemTime>>,
    latency: RefCell<HashMap<String, Duration>>,
}

type Place = (Option<String>, String, u16);

struct Server {
    turns: Semaphore,
    /// When its penalties will have run down.
    forgiven_at: Cell<Instant>,
}

struct Slot {
    route: Route,
    /// The connection that other hosts are reached through, if this is a jump host.
    tunnel: Mutex<Option<Rc<Connection>>>,
    link: RefCell<Option<Rc<Link>>>,
    used: Cell<Instant>,
    /// The last failure. It is held while connecting, so that many calls make one connection.
    failure: Mutex<Option<(Instant, String)>>,
}

impl Broker {
    pub(super) async fn link(&'static self, host: &Host, root: bool) -> Result<Rc<Link>, String> {
        let slot = self.slot(host, root && !host.plain)?;
        let asked = Instant::now();
        slot.used.set(asked);
        let mut failure = slot.failure.lock().await;
        if let Some(link) = slot.open_link() {
            return Ok(link);
        }
        if let Some((_, message)) = failure.as_ref().filter(|(when, _)| *when > asked) {
            return Err(message.clone());
        }
        let opening = async {
            let connection = self.log_in(host).await?;
            let name = host.name.clone();
            let link = match host.plain {
                true => plain::open(self, host, connection).await,
                false => {
                    Link::open(connection, root, move |time| {
                        self.pool.note_latency(name, time)
                    })
                    .await
                }
            };
            Ok(link?)
        };
        match self.within_connect_timeout(opening).await {
            Ok(link) => Ok(slot.link.borrow_mut().insert(link).clone()),
            Err(Failed { message, .. }) => Err(failure
                .insert((Instant::now(), format!("{}: {message}", host.name)))
                .1
                .clone()),
        }
    }

    pub(super) async fn log_in(&self, host: &Host) -> Result<Connection, Failed> {
        self.log_in_with(host, None).await
    }

    /// `other` stands in for the host's own credential.
    pub(super) async fn log_in_with(
        &self,
        host: &Host,
        other: Option<&Secret>,
    ) -> Result<Connection, Failed> {
        let (via, Target { address, port, .. }) =
            (self.tunnel(host.jump.as_deref()).await?, &host.target);
        let log_in = async {
            let credential = self.store.borrow().open_login(host, other)?;
            connect::log_in(host, via.as_deref(), credential).await
        };
        let connection = self
            .pool
            .in_turn((host.jump.clone(), address.clone(), *port), log_in)
            .await?;
        self.pool.note_reached(host);
        Ok(connection)
    }

    /// The one connection to a jump host that all the hosts behind it share.
    pub(super) async fn tunnel(
        &self,
        jump: Option<&str>,
    ) -> Result<Option<Rc<Connection>>, Failed> {
        let Some(name) = jump else { return Ok(None) };
        let host = self.policy().host(name)?.clone();
        let slot = self.slot(&host, false)?;
        let mut tunnel = slot.tunnel.lock().await;
        if tunnel
            .as_ref()
            .is_none_or(|connection| connection.is_closed())
        {
            let said = |failed: Failed| Failed {
                message: format!("jump host {}: {}", host.name, failed.message),
                ..failed
            };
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
                        Slot {
                            route,
                            used,
                            tunnel: None.into(),
                            link: None.into(),
                            failure: Mutex::default(),
                        }
                        .into(),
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
        let message = format!(
            "no answer within the connect_timeout of {}",
            humantime::format_duration(limit)
        );
        timeout(limit, work).await.unwrap_or(Err(message.into()))
    }
}

impl Pool {
    /// Every login to a server goes through here, whichever host or command it is for.
    async fn in_turn<T>(
        &self,
        place: Place,
        attempt: impl Future<Output = Result<T, Failed>>,
    ) -> Result<T, Failed> {
        let new = || {
            Server {
                turns: Semaphore::new(LOGINS_AT_ONCE),
                forgiven_at: Instant::now().into(),
            }
            .into()
        };
        let server = self
            .servers
            .borrow_mut()
            .entry(place)
            .or_insert_with(new)
            .clone();
        let _turn = server.turns.acquire().await;
        while server.forgiven_at.get() > Instant::now() + MAX_DEBT {
            sleep_until(server.forgiven_at.get() - MAX_DEBT).await;
        }
        let result = attempt.await;
        if result.as_ref().is_err_and(|failed| failed.penalised) {
            server
                .forgiven_at
                .set(server.forgiven_at.get().max(Instant::now()) + PENALTY);
        }
        result
    }

    /// What the puts to a plain host's server take turns by.
    pub fn put_turn(&self, host: &Host) -> Rc<Mutex<()>> {
        self.put_turns
            .borrow_mut()
            .entry(host.target.pin.fingerprint().into())
            .or_default()
            .clone()
    }

    pub fn open_link(&self, host: &Host) -> Option<Rc<Link>> {
        self.slots
            .borrow()
            .get(&(host.name.to_lowercase(), false))?
            .open_link()
    }

    /// Forgets links for which `is_current` is false. Each closes when its last call has ended.
    pub fn retain(&self, is_current: impl Fn(&Route) -> bool) {
        self.slots
            .borrow_mut()
            .retain(|_, slot| is_current(&slot.route));
    }

    /// Makes the host's next call log in again. Each link closes when its last call has ended.
    pub fn forget(&self, host: &Host) {
        for root in [false, true] {
            if let Some(slot) = self.slots.borrow().get(&(host.name.to_lowercase(), root)) {
                slot.link.take();
            }
        }
    }

    /// Makes the next call open a new link, because this one has gone quiet.
    pub fn discard(&self, link: &Rc<Link>) {
        for slot in self.slots.borrow().values() {
            slot.link
                .borrow_mut()
                .take_if(|held| Rc::ptr_eq(held, link));
        }
    }

    pub fn close_idle_root_links(&self) {
        self.slots
            .borrow_mut()
            .retain(|(_, root), slot| !root || slot.used.get().elapsed() < ROOT_IDLE);
    }

    pub fn note_reached(&self, host: &Host) {
        self.reached
            .borrow_mut()
            .insert(host.name.clone(), SystemTime::now());
    }

    pub fn note_latency(&self, name: String, time: Duration) {
        self.latency.borrow_mut().insert(name, time);
    }

    pub fn latency_ms(&self, host: &Host) -> Option<f64> {
        self.latency
            .borrow()
            .get(&host.name)
            .map(|time| time.as_micros() as f64 / 1000.0)
    }

    pub fn last_reached(&self, host: &Host) -> Option<String> {
        self.reached
            .borrow()
            .get(&host.name)
            .map(|&time| humantime::format_rfc3339_seconds(time).to_string())
    }
}

impl Slot {
    fn open_link(&self) -> Option<Rc<Link>> {
        self.link.borrow().clone().filter(|link| link.is_open())
    }
}
