//! `corvid-admin ui`: the dashboard and its REST API. It is a client of the broker, as any other command is.

mod activity;
mod api;
mod guard;
mod hosts;
mod routes;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use serde::de::DeserializeOwned;

use self::activity::Tally;
use self::api::Problem;
use self::guard::Guard;
use super::broker::{Broker, Proof};
use super::terminal::say;
use crate::core::wire::operator::{Failure, Request};
use crate::local::home::Home;
use crate::os;

macro_rules! assets {
    ($($name:literal $kind:literal),*) => { [$((concat!("/", $name), concat!($kind, "; charset=utf-8"), include_str!(concat!("page/", $name)))),*] };
}

/// Path, media type and text.
const ASSETS: &[(&str, &str, &str)] = &assets![
    "index.html" "text/html", "style.css" "text/css", "icon.svg" "image/svg+xml", "main.js" "text/javascript",
    "api.js" "text/javascript", "dom.js" "text/javascript", "approvals.js" "text/javascript", "picker.js" "text/javascript",
    "hosts.js" "text/javascript",
    "activity.js" "text/javascript", "proposals.js" "text/javascript"
];
/// Sessions that are kept open between requests.
const IDLE_SESSIONS: usize = 8;

/// What every request shares.
struct Shared {
    home: Home,
    proof: Proof,
    idle: Mutex<Vec<Broker>>,
    tally: Mutex<Tally>,
}

pub fn run(home: &Home, listen: SocketAddr, host_names: Vec<String>) -> Result<(), Failure> {
    let (broker, proof) = Broker::lasting(home)?;
    let listener = std::net::TcpListener::bind(listen)
        .map_err(|error| format!("cannot listen on {listen} ({error}): choose another --listen"))?;
    let (address, token) = (
        listener.local_addr()?,
        data_encoding::HEXLOWER.encode(&os::random::<32>()),
    );
    let shared = Arc::new(Shared {
        home: home.clone(),
        proof,
        idle: vec![broker].into(),
        tally: Mutex::default(),
    });
    let mut router = Router::new();
    for &(path, kind, text) in ASSETS {
        router = router.route(
            path.trim_end_matches("index.html"),
            get(move || async move { ([(CONTENT_TYPE, kind)], text) }),
        );
    }
    let guard = Arc::new(Guard::new(&token, address, host_names));
    let router = router
        .merge(routes::all().finish(shared.clone()))
        .layer(middleware::from_fn_with_state(guard, guard::check));
    say(format!("http://{address}/#token={token}"))?;
    eprintln!(
        "Open that link. It is worth the passphrase until Ctrl-C ends this, so keep it from agents."
    );
    if !address.ip().is_loopback() {
        eprintln!(
            "This is plain HTTP, so whoever can see this network's traffic can take the token: prefer a tunnel."
        );
    }
    // A long log is counted while the browser opens.
    std::thread::spawn(move || shared.tally().map(drop));
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(64)
        .build()?;
    Ok(runtime.block_on(async {
        axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
    })?)
}

impl Shared {
    fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, Problem> {
        let idle = std::iter::from_fn(|| lock(&self.idle).pop()).find(Broker::is_open);
        let mut broker = idle
            .map_or_else(|| Broker::again(&self.home, &self.proof), Ok)
            .map_err(Problem::unavailable)?;
        let answer = broker.ask(&request);
        Some(lock(&self.idle))
            .filter(|idle| idle.len() < IDLE_SESSIONS)
            .into_iter()
            .zip([broker])
            .for_each(|(mut idle, broker)| idle.push(broker));
        Ok(answer?)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
