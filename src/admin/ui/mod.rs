//! `corvid-admin ui`: the dashboard and its REST API. It is a client of the broker, as any other
//! command is.

mod api;
mod asked;
mod assets;
mod guard;
mod problem;
mod routes;
mod server;
mod shared;
mod tally;

pub use server::run;
