//! A request on its way to becoming a call.

use super::caller::Caller;
use super::services::Services;
use crate::broker::calls::Order;
use crate::broker::config::Profile;
use crate::core::wire::audit::Record;

/// The most characters on record of a task's name, or of a host's as it was typed.
pub const MAX_NAME: usize = 200;

pub struct Intake<'a, 'socket> {
    pub services: &'static Services,
    pub caller: &'a mut Caller<'socket>,
    pub profile: &'a Profile,
    /// What is learnt on the way, which is recorded even if the request is refused.
    pub record: &'a mut Record,
    /// The caller may leave, and fetch the result later.
    pub may_leave: bool,
}

impl Intake<'_, '_> {
    pub fn order(&self) -> Order {
        let mut order = Order::default();
        order.may_leave = self.may_leave;
        order
    }
}
