//! The open links, one for each host and one for its root stage, reopened when they have closed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::Broker;
use super::config::Host;
use super::connect::{self, Connection, Failed, penalised};
use super::link::Link;
use super::vault::Login;

/// sshd charges five seconds for a failed login and blocks at fifteen. Two at once, then one in six seconds, stay under.
const FREE_FAILURES: u32 = 2;
const FAILURE_SPACING: Duration = Duration::from_secs(6);
/// A root process is not kept waiting for work.
const ROOT_IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pool {
    slots: RefCell<HashMap<(String, bool), Rc<Slot>>>,
    reached: RefCell<HashMap<String, SystemTime>>,
}

struct Slot {
    /// The credential and target that it was made for.
    login: Login,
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
    pub(super) async fn link(&self, host: &Host, root: bool) -> Result<Rc<Link>, String> {
        let slot = self.pool.slot(host, root, self.store.borrow().login(host)?);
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
            Link::open(self.log_in(host).await?, root).await.map_err(|message| Failed { message, penalised: false })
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
        let credential = self.store.borrow().open_login(host).map_err(penalised)?;
        let connection = connect::log_in(host, credential).await?;
        self.pool.note_reached(host);
        Ok(connection)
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
    fn slot(&self, host: &Host, root: bool, login: &Login) -> Rc<Slot> {
        let fresh = || {
            Rc::new(Slot {
                login: login.clone(),
                link: None.into(),
                used: Instant::now().into(),
                attempts: Mutex::default(),
            })
        };
        self.slots.borrow_mut().entry((host.name.to_lowercase(), root)).or_insert_with(fresh).clone()
    }

    pub fn open_link(&self, host: &Host) -> Option<Rc<Link>> {
        self.slots.borrow().get(&(host.name.to_lowercase(), false))?.open_link()
    }

    /// Forgets links for which `is_current` is false. Each closes when its last call has ended.
    pub fn retain(&self, is_current: impl Fn(&str, &Login) -> bool) {
        self.slots.borrow_mut().retain(|(host, _), slot| is_current(host, &slot.login));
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

    pub fn last_reached(&self, host: &Host) -> Option<String> {
        self.reached.borrow().get(&host.name).map(|&time| humantime::format_rfc3339_seconds(time).to_string())
    }
}

impl Slot {
    fn open_link(&self) -> Option<Rc<Link>> {
        self.link.borrow().clone().filter(|link| link.is_open())
    }
}
