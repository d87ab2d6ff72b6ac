//! The two kinds of server, behind the few things that a call does with either.

use std::rc::Rc;

use super::event::Event;
use super::link::{self, Link};
use super::plain::{Remote, Running};

/// A logged-in connection that is ready for calls.
#[derive(Clone)]
pub enum Session {
    Gate(Rc<Link>),
    Plain(Rc<Remote>),
}

/// One call under way.
pub enum Exchange {
    Gate(link::Exchange),
    Plain(Running),
}

impl Session {
    pub(super) fn is_open(&self) -> bool {
        match self {
            Session::Gate(link) => link.is_open(),
            Session::Plain(remote) => !remote.is_closed(),
        }
    }

    pub(super) fn is(&self, other: &Session) -> bool {
        match (self, other) {
            (Session::Gate(own), Session::Gate(other)) => Rc::ptr_eq(own, other),
            (Session::Plain(own), Session::Plain(other)) => Rc::ptr_eq(own, other),
            _ => false,
        }
    }

    pub fn link(&self) -> Option<&Rc<Link>> {
        match self {
            Session::Gate(link) => Some(link),
            Session::Plain(_) => None,
        }
    }
}

impl Exchange {
    pub async fn next(&self) -> Event {
        match self {
            Exchange::Gate(exchange) => exchange.next().await,
            Exchange::Plain(running) => running.next().await,
        }
    }

    pub async fn send_input(&self, bytes: &[u8]) {
        match self {
            Exchange::Gate(exchange) => exchange.send_input(bytes).await,
            Exchange::Plain(running) => running.send_input(bytes).await,
        }
    }

    pub fn end_input(&self) {
        match self {
            Exchange::Gate(exchange) => exchange.end_input(),
            Exchange::Plain(running) => running.end_input(),
        }
    }

    pub fn cancel(&self) {
        match self {
            Exchange::Gate(exchange) => exchange.cancel(),
            Exchange::Plain(running) => running.cancel(),
        }
    }
}
