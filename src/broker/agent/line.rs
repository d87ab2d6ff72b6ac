//! A command line for one host.

use super::intake::Intake;
use crate::broker::calls::{Admitted, Entered, Order, Stdin, Work, stand_ins};
use crate::broker::mask::Masking;
use crate::core::line::Refusal;
use crate::core::policy::Class;
use crate::core::wire::Ending;
use crate::core::wire::agent::{Destination, ToClient};
use crate::core::wire::link::MAX_SPOOLED;

/// What the caller holds itself to, within what the policy allows.
#[derive(PartialEq)]
pub enum Allowed {
    Reads,
    AnyClass,
}

pub async fn enter(
    mut intake: Intake<'_, '_>,
    to: &Destination,
    line: &str,
    allowed: Allowed,
) -> Result<Entered, Ending> {
    let calls = intake.services.calls;
    let admitted = calls
        .admission
        .admit_typed(intake.profile, to, line, intake.record)?;

    let class = admitted.permit().class();
    if allowed == Allowed::Reads && class > Class::Read {
        let reason = format!("its class is {class}, and it was sent as a read");
        return Err(Refusal::new(line, reason).hint("the tool `run`").into());
    }

    let order = order_with_input(&mut intake, &admitted).await?;
    stand_ins::check_line(line, &order.stdin, class)?;

    let resolved = calls.resolve(admitted).await?;
    calls.enter(Work::One(resolved), order, intake.record)
}

/// Input is complete before a change is signed or anyone is asked, so that its hash can be.
async fn order_with_input(
    intake: &mut Intake<'_, '_>,
    admitted: &Admitted,
) -> Result<Order, Ending> {
    let mut order = intake.order();
    let permit = admitted.permit();
    let is_read = permit.class() == Class::Read;
    let limit = if is_read {
        u64::MAX
    } else {
        intake.profile.max_upload
    };

    // A program such as git converses with its other end, so its input cannot be complete first.
    if permit.is_raw() && !order.may_leave {
        intake.caller.to.queue(&ToClient::Raw);
        let warning = "its input is a live stream, which is not shown, hashed or searched";
        order.masking = Masking::Raw;
        order.details = Some(vec![warning.into()]);
        order.stdin = Stdin::Streamed(intake.caller.stream_input(limit));
        return Ok(order);
    }

    if !permit.takes_input() {
        return Ok(order);
    }

    if is_read && !admitted.may_ask() && !order.may_leave {
        order.stdin = Stdin::Streamed(intake.caller.stream_input(limit));
    } else {
        order.stdin = Stdin::Spooled(intake.caller.spool(MAX_SPOOLED, 0).await?.into());
    }
    Ok(order)
}
