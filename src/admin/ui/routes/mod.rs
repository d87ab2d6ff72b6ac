//! The REST API. Each route is the request to the broker that the command line sends for the same
//! thing.

mod activity;
mod approvals;
mod broker;
mod hosts;
mod profiles;
mod roles;

use super::api::Api;

pub fn all() -> Api {
    let mut api = Api::new();
    broker::add_routes(&mut api);
    approvals::add_routes(&mut api);
    roles::add_routes(&mut api);
    profiles::add_routes(&mut api);
    hosts::add_routes(&mut api);
    activity::add_routes(&mut api);
    api
}
