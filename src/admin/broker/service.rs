//! `start` and `stop`.

use std::fs::File;
use std::thread;
use std::time::{Duration, Instant};

use super::session::{self, Broker};
use super::spawn::{self, Purpose};
use crate::admin::error::Error;
use crate::admin::system;
use crate::admin::terminal::{say, show};
use crate::local::home::Home;

const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub fn start(home: &Home) -> Result<(), Error> {
    if system::is_managed(home) {
        system::enable_units()?;
    } else if session::is_running(home) {
        session::check_running_version(home)?;
        return say("the broker is already running");
    } else {
        let passphrase = spawn::passphrase_of_vault(home)?;
        spawn::spawn(home, Purpose::Daemon, &passphrase)?;
    }

    let socket = home.agent_socket();
    say(format!("the broker is running, on {}", socket.display()))
}

pub fn stop(home: &Home) -> Result<(), Error> {
    if system::is_managed(home) {
        system::stop_units()?;
        return say("the broker has stopped, until `corvid-admin start` or the next boot");
    }
    if !session::is_running(home) {
        return say("the broker is not running");
    }

    let done = Broker::stop(home)?;
    await_free_vault(home)?;
    show(&done)
}

/// A broker holds the lock on its state until it has exited.
fn await_free_vault(home: &Home) -> Result<(), Error> {
    let state = File::open(&home.state)?;
    let began = Instant::now();

    while state.try_lock().is_err() {
        if began.elapsed() > STOP_TIMEOUT {
            return Err("the broker was told to stop, and is still running after 30 s".into());
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
