//! The open sessions, one for each host and one for its root stage, reopened when they have closed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::connect::{self, Connection, Failed};
use super::greeting::Stage;
use super::health::Health;
use super::link::Link;
use super::login;
use super::plain::Remote;
use super::session::Session;
use super::turns::Turns;
use crate::broker::config::Host;
use crate::broker::vault::{Applied, Logins, Route, Secret};

/// A root process is not kept waiting for work.
const ROOT_IDLE: Duration = Duration::from_secs(60);

pub struct Links {
    applied: Applied,
    logins: Logins,
    pub health: &'static Health,
    turns: Turns,
    /// By the host's name in lower case.
    slots: RefCell<HashMap<(String, Stage), Rc<Slot>>>,
    /// What the puts to a plain host's server take turns by, under its pinned key.
    put_turns: RefCell<HashMap<String, Rc<Mutex<()>>>>,
}

struct Slot {
    route: Route,
    /// The connection that other hosts are reached through, if this is a jump host.
    tunnel: Mutex<Option<Rc<Connection>>>,
    session: RefCell<Option<Session>>,
    used: Cell<Instant>,
    /// The last failure. It is held while connecting, so that many calls make one connection.
    failure: Mutex<Option<(Instant, String)>>,
}

impl Links {
    pub fn new(applied: Applied, logins: Logins, health: &'static Health) -> Links {
        Links {
            applied,
            logins,
            health,
            turns: Turns::default(),
            slots: RefCell::default(),
            put_turns: RefCell::default(),
        }
    }

    pub async fn session(&self, host: &Host, stage: Stage) -> Result<Session, String> {
        // A plain host's commands go through sudo one by one.
        let stage = if host.plain { Stage::Account } else { stage };
        let slot = self.slot(host, stage)?;
        let asked = Instant::now();
        slot.used.set(asked);

        let mut failure = slot.failure.lock().await;
        if let Some(session) = slot.open_session() {
            return Ok(session);
        }
        if let Some((when, message)) = &*failure
            && *when > asked
        {
            return Err(message.clone());
        }

        match self.within_connect_timeout(self.open(host, stage)).await {
            Ok(session) => {
                slot.session.replace(Some(session.clone()));
                Ok(session)
            }
            Err(failed) => {
                let message = format!("{}: {}", host.name, failed.message);
                *failure = Some((Instant::now(), message.clone()));
                Err(message)
            }
        }
    }

    async fn open(&self, host: &Host, stage: Stage) -> Result<Session, Failed> {
        let connection = self.log_in(host, None).await?;

        if host.plain {
            let server = host.target.pin.fingerprint().into();
            let put_turn = self
                .put_turns
                .borrow_mut()
                .entry(server)
                .or_default()
                .clone();
            return Ok(Session::Plain(
                Remote::open(connection, put_turn).await?.into(),
            ));
        }

        let health = self.health;
        let name = host.name.clone();
        let measured = move |time| health.note_latency(name, time);
        Ok(Session::Gate(
            Link::open(connection, stage, measured).await?,
        ))
    }

    /// Connects, checks the pin, and logs in. `other` stands in for the host's own credential.
    pub async fn log_in(&self, host: &Host, other: Option<&Secret>) -> Result<Connection, Failed> {
        let via = self.tunnel(host.jump.as_deref()).await?;

        let attempt = async {
            let credential = self.logins.open(host, other)?;
            let pinned = connect::connect(host, via.as_deref()).await?;
            login::log_in(pinned, host, credential).await
        };
        let connection = self.turns.take(host, attempt).await?;

        self.health.note_reached(host);
        Ok(connection)
    }

    /// The one connection to a jump host that all the hosts behind it share.
    pub async fn tunnel(&self, jump: Option<&str>) -> Result<Option<Rc<Connection>>, Failed> {
        let Some(name) = jump else { return Ok(None) };
        let host = self
            .applied
            .policy()
            .host(name)
            .map_err(String::from)?
            .clone();
        let slot = self.slot(&host, Stage::Account)?;

        let mut tunnel = slot.tunnel.lock().await;
        if tunnel
            .as_ref()
            .is_none_or(|connection| connection.is_closed())
        {
            match Box::pin(self.log_in(&host, None)).await {
                Ok(connection) => *tunnel = Some(connection.into()),
                Err(Failed { message, cause }) => {
                    let message = format!("jump host {}: {message}", host.name);
                    return Err(Failed { message, cause });
                }
            }
        }
        Ok(tunnel.clone())
    }

    pub async fn within_connect_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Failed>>,
    ) -> Result<T, Failed> {
        let limit = self.applied.policy().connect_timeout;
        let Ok(result) = timeout(limit, work).await else {
            let limit = humantime::format_duration(limit);
            return Err(format!("no answer within the connect_timeout of {limit}").into());
        };
        result
    }

    fn slot(&self, host: &Host, stage: Stage) -> Result<Rc<Slot>, String> {
        self.applied.check_has_login(host)?;

        let key = (host.name.to_lowercase(), stage);
        if let Some(slot) = self.slots.borrow().get(&key) {
            return Ok(slot.clone());
        }

        let slot = Rc::new(Slot {
            route: self.logins.route(&host.name)?,
            tunnel: Mutex::default(),
            session: RefCell::default(),
            used: Instant::now().into(),
            failure: Mutex::default(),
        });
        self.slots.borrow_mut().insert(key, slot.clone());
        Ok(slot)
    }

    pub fn open_session(&self, host: &Host) -> Option<Session> {
        self.slots
            .borrow()
            .get(&(host.name.to_lowercase(), Stage::Account))?
            .open_session()
    }

    /// Forgets the sessions that the policy no longer leads to. A session that is forgotten, here
    /// or below, closes when its last call has ended.
    pub fn forget_outdated(&self) {
        let is_halted = self.applied.is_halted();
        self.slots.borrow_mut().retain(|(name, _), slot| {
            !is_halted && self.logins.route(name).is_ok_and(|now| now == slot.route)
        });
    }

    /// Makes the host's next call log in again.
    pub fn forget(&self, host: &Host) {
        for stage in [Stage::Account, Stage::Root] {
            if let Some(slot) = self.slots.borrow().get(&(host.name.to_lowercase(), stage)) {
                slot.session.take();
            }
        }
    }

    /// Makes the next call open a new session, because this one has gone quiet.
    pub fn discard(&self, session: &Session) {
        for slot in self.slots.borrow().values() {
            slot.session.borrow_mut().take_if(|held| held.is(session));
        }
    }

    pub fn forget_idle_root_stages(&self) {
        self.slots.borrow_mut().retain(|(_, stage), slot| {
            *stage == Stage::Account || slot.used.get().elapsed() < ROOT_IDLE
        });
    }
}

impl Slot {
    fn open_session(&self) -> Option<Session> {
        self.session.borrow().clone().filter(Session::is_open)
    }
}
