//! What `corvid-admin` and the broker say to each other, inside a [`session`](super::session).

mod answers;
mod requests;

pub use answers::{
    Done, Failure, Finding, Grant, HostView, Pending, ProfileView, ProposalView, RoleView, Status,
};
pub use requests::{Credential, HostSettings, Request, Safety};
