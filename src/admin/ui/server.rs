//! Starting the HTTP server, with the guard before every route.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::{io, thread};

use axum::{Router, middleware};
use data_encoding::HEXLOWER;

use super::guard::{self, Guard};
use super::shared::Shared;
use super::{assets, routes};
use crate::admin::broker::Broker;
use crate::admin::error::Error;
use crate::admin::terminal::say;
use crate::local::home::Home;
use crate::os;

const MAX_HANDLERS: usize = 64;

pub fn run(home: &Home, listen: SocketAddr, host_names: Vec<String>) -> Result<(), Error> {
    let (broker, proof) = Broker::lasting(home)?;
    let shared = Arc::new(Shared::new(home, broker, proof));

    let listener = TcpListener::bind(listen)
        .map_err(|error| format!("cannot listen on {listen} ({error}): choose another --listen"))?;
    let address = listener.local_addr()?;

    let token = HEXLOWER.encode(&os::random::<32>());
    let guard = Arc::new(Guard::new(&token, address, host_names));
    let router = assets::router()
        .merge(routes::all().finish(shared.clone()))
        .layer(middleware::from_fn_with_state(guard, guard::check));
    announce(address, &token)?;

    // A long log is counted while the browser opens. A request that needs it reports any failure.
    thread::spawn(move || shared.tally().is_ok());
    Ok(serve(listener, router)?)
}

/// The token is in the link's fragment, which a browser sends to no server.
fn announce(address: SocketAddr, token: &str) -> Result<(), Error> {
    say(format!("http://{address}/#token={token}"))?;
    eprintln!(
        "Open that link. It is worth the passphrase until Ctrl-C ends this, so keep it from agents."
    );
    if !address.ip().is_loopback() {
        eprintln!(
            "This is plain HTTP, so whoever can see this network's traffic can take the token: \
             prefer a tunnel."
        );
    }
    Ok(())
}

fn serve(listener: TcpListener, router: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_HANDLERS)
        .build()?;

    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        axum::serve(listener, router).await
    })
}
